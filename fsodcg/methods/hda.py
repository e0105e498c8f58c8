"""The hierarchical detection approach: a novel head on what the base detector calls background."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fsodcg.bank.records import Support
from fsodcg.bank.scene import View
from fsodcg.extractors import Extractor
from fsodcg.methods.method import Head, Method, Trace
from fsodcg.methods.softmax import (
    LabelledRows,
    base_predictor,
    detection_objective,
    is_background,
    random_predictor,
    sample_regions,
    unclaimed,
)
from fsodcg.methods.tfa import solve
from fsodcg.solvers import NewtonCG, Objective, Solver


@dataclass
class HDA(Method):
    """The thesis's HDA+CG and, with `copies`, HDA+CG+aug.

    Args:
        solver: By default the thesis's 30 damped Newton steps.
        rows: The most rows for each shot, before the base detector claims its own.
        copies: Replace each foreground row by this many noisy copies, drawn anew at each step; 0 for none.
        noise: The standard deviation of the noise.
        dropout: The share of a copy's features that is zeroed.
    """

    solver: Solver = field(default_factory=lambda: NewtonCG.fixed(30, damping=0.4, damping_decay=0.9))
    rows: int = 512
    copies: int = 0
    noise: float = 0.1
    dropout: float = 0.5

    needs_base_shots = True

    def choose(self, view: View, box: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        chosen = sample_regions(view, box[None], self.rows, generator)
        chosen = chosen[unclaimed(base_predictor(view.extractor), view)[chosen]]
        return box.new_zeros(0, 4), chosen, box.new_ones(len(chosen))

    def fit(self, support: Support, extractor: Extractor, trace: Trace) -> Head:
        weights = support.weights.clone()
        weights[:, 0] *= is_background(base_predictor(extractor), support.features[:, 0])
        rows = LabelledRows.of(replace(support, weights=weights))
        start = random_predictor(support.classes, support.features, cosine=False)
        if not self.copies:
            return solve(self.solver, detection_objective(rows, start), start, trace, hierarchical=True)

        is_object = rows.labels < len(support.classes)
        kept, copied = (~is_object).nonzero()[:, 0], is_object.nonzero()[:, 0].repeat(self.copies)
        repeated, originals = rows[torch.cat([kept, copied])], rows.features[copied]
        generator = torch.Generator(originals.device).manual_seed(0)
        follows_relu = bool((support.features >= 0).all())

        def draw() -> Objective:
            noisy = originals + torch.empty_like(originals).normal_(0, self.noise, generator=generator)
            survives = torch.empty_like(originals).bernoulli_(1 - self.dropout, generator=generator)
            repeated.features[len(kept) :] = (noisy.abs() if follows_relu else noisy) * survives / (1 - self.dropout)
            return replace(detection_objective(repeated, start), redraw=draw)

        return solve(self.solver, draw(), start, trace, hierarchical=True)
