"""The default method's fitted head. Every class is scored alone, so no class can change another's detections."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsodcg.bank.scene import View
from fsodcg.boxes import areas, clip, from_deltas, intersections
from fsodcg.methods.default import rows
from fsodcg.methods.default.familiarity import strangeness, veto
from fsodcg.methods.default.refinement import oddness
from fsodcg.methods.default.scorer import linear
from fsodcg.methods.default.snapping import snap
from fsodcg.methods.method import Head
from fsodcg.structures import Detections

_KEPT = 100  # boxes a class
_LOWEST = 1e-6
_SHARPNESS = 1.5


@dataclass(frozen=True, eq=False)
class SigmoidHead(Head):
    classes: tuple[str, ...]
    weights: Tensor  # (C, D + 1); the last is the bias
    prototypes: Tensor  # (C, A + 1) what its shots look like
    embeddings: Tensor  # (C, E) the names as text
    trust: Tensor  # (C,) the name's share of the logit
    usual: Tensor  # (C, 2) log width and height
    moves: Tensor  # (C, 3, 4) box deltas from how unusual a size is
    level: Tensor  # (C,) the log of the raw score that is reported as 0.5

    def logits(self, view: View, features: Tensor) -> Tensor:
        text = view.extractor.score_names(features, self.embeddings)
        strange = strangeness(features, view.extractor.blocks(features.shape[1] - rows.ADDED), self.prototypes)
        return blend(linear(features, self.weights.T), text, self.trust, strange) - veto(strange, self.prototypes)

    def find(self, view: View) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes, scores and class indices: the same number for each class, for exporting. Those to drop score 0."""
        features, regions = view.shared(rows.describe), view.regions
        logits, sources = self.logits(view, features).T.topk(min(_KEPT, len(features)))
        deltas = oddness(features[:, rows.LOG_SIZE][sources], self.usual[:, None]) @ self.moves
        boxes = clip(from_deltas(regions.boxes[sources], deltas), regions.size)
        boxes = snap(view, boxes, self.weights[:, :-1], self.trust)
        scores = self._calibrated(suppress(boxes, logits.sigmoid()).T).T
        labels = torch.arange(len(self.classes), device=boxes.device)[:, None].expand_as(scores)
        return boxes.flatten(0, 1), (scores * (scores > _LOWEST)).flatten(), labels.flatten()

    def detect(self, view: View) -> Detections:
        boxes, scores, labels = self.find(view)
        keep = scores.nonzero()[:, 0]
        keep = keep[scores[keep].argsort(descending=True, stable=True)]
        return Detections.of(boxes[keep], scores[keep], labels[keep], self.classes, novel=True)

    def classify(self, view: View, boxes: Tensor) -> Tensor:
        return self._calibrated(self.logits(view, rows.describe(view, boxes)).sigmoid())

    def without(self, classes: Collection[str]) -> Head:
        # Blanked, not cut out: a matrix product of another shape may round the other classes differently.
        gone = [index for index, name in enumerate(self.classes) if name in classes]
        places = torch.tensor(gone, dtype=torch.long, device=self.level.device)
        blanked = {key: value.index_fill(0, places, 0) for key, value in vars(self).items() if key != "classes"}
        return replace(self, classes=tuple("" if name in classes else name for name in self.classes), **blanked)

    def _calibrated(self, raw: Tensor) -> Tensor:
        return (_SHARPNESS * (raw.clamp_min(1e-12).log() - self.level)).sigmoid()


def blend(learned: Tensor, text: Tensor, trust: Tensor, strange: Tensor | float = 0.0) -> Tensor:
    """A class's logit, from what its shots taught and from its name."""
    return torch.lerp(learned - 5 * strange, text, trust)


def suppress(boxes: Tensor, scores: Tensor) -> Tensor:
    """Gaussian soft NMS on (C, N) boxes sorted by score, then penalties for a part and a group of stronger boxes.

    Soft NMS takes boxes one by one. A few rounds on all pairs at once, each ranked by the last, give the same AP.
    """
    shared, area = intersections(boxes, boxes), areas(boxes).clamp_min(1e-6)
    harm = (shared / (area[:, :, None] + area[:, None] - shared)).square() / 0.3
    places = torch.arange(scores.shape[1], device=scores.device)
    ahead = places < places[:, None]  # which boxes go before each
    for _ in range(3):
        lowered = scores * (-(harm * ahead).sum(2)).exp()
        ahead = lowered[:, None] > lowered[:, :, None]
    part = (shared / area[:, :, None] * ahead).amax(2)
    members = ahead & (shared > 0.8 * area[:, None]) & (area[:, None] < 0.5 * area[:, :, None])
    return lowered * (1 - 0.7 * part) * (1 - 0.5 * (members.sum(2) > 1)) * (area > 1e-3)
