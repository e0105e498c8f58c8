"""The default method: one sigmoid a class on partly labelled rows."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import nms

from fsodcg.bank.records import IS, IS_NOT, Support
from fsodcg.bank.scene import View
from fsodcg.boxes import iou, sizes
from fsodcg.extractors import Extractor
from fsodcg.methods.labelling import match
from fsodcg.methods.method import Head, Method, Trace
from fsodcg.solvers import NewtonCG, Objective, Sigmoid, Solver, Term
from fsodcg.structures import Detections


@dataclass(frozen=True, eq=False)
class SigmoidHead(Head):
    classes: tuple[str, ...]
    mean: Tensor
    scale: Tensor
    weights: Tensor

    def classify(self, extractor: Extractor, rows: Tensor) -> Tensor:
        return (functional.pad((rows - self.mean) * self.scale, (0, 1), value=3.0) @ self.weights).sigmoid()

    def detect(self, view: View) -> Detections:
        scores, boxes = self.classify(view.extractor, view.rows), view.regions.boxes
        kept = [nms(boxes, column, 0.4)[:100] for column in scores.T]
        rows = torch.cat(kept)
        labels = torch.cat([torch.full_like(keep, label) for label, keep in enumerate(kept)])
        return Detections.of(boxes[rows], scores[rows, labels], labels, self.classes, novel=True)

    def without(self, classes: Collection[str]) -> Head:
        return replace(self, weights=self.weights * torch.tensor([name not in classes for name in self.classes]))


@dataclass
class DefaultMethod(Method):
    solver: Solver = field(default_factory=NewtonCG)
    tiles = True

    def choose(self, view: View, box: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        noise = torch.randn(15, 4, generator=generator) * torch.linspace(0.02, 0.25, 15)[:, None]
        overlap = iou(view.regions.boxes, box[None])[:, 0].cpu()
        chosen = (overlap + 0.1 * torch.rand(len(overlap), generator=generator)).argsort(descending=True)[:80]
        return box + noise.to(box) * sizes(box).repeat(2), chosen, box.new_ones(len(chosen))

    def fit(self, support: Support, extractor: Extractor, trace: Trace) -> Head:
        found = match(support)
        targets = ((found.overlap - 0.3) / 0.6).clamp_max(1) * (found.overlap >= 0.5)
        near = (found.overlap > 0.15)[..., None] & ((found.relations == IS) | (found.relations == IS_NOT))
        weights = torch.where(near | support.complete[:, None], 1, 0.1) * support.weights[..., None]
        rows = support.features.flatten(0, 1)
        mean = rows.mean(0)
        scale = 2 / (rows - mean).square().sum(1).mean().sqrt()
        rows = functional.pad((rows - mean) * scale, (0, 1), value=3.0)
        loss = Sigmoid((targets[..., None] * (found.relations == IS)).flatten(0, 1), weights.flatten(0, 1))
        objective = Objective([Term(rows, loss, len(support.classes))], 0.15)

        def head_of(weights: Tensor) -> Head:
            return SigmoidHead(support.classes, mean, scale, weights)

        start = rows.new_zeros(rows.shape[1], len(support.classes))
        return head_of(trace.solve(self.solver, objective, start, head_of).weights)
