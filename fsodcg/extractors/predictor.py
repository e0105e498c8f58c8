"""The last layer of a two-stage detector: a softmax classifier and a box regressor for each class."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms

from fsodcg.boxes import clip, from_deltas, sizes

DELTA_SCALE = (10.0, 10.0, 5.0, 5.0)
COSINE_SCALE = 20.0


@dataclass(frozen=True, eq=False)
class Predictor:
    """Weights for C classes over D features; the last row is the bias."""

    classes: tuple[str, ...]
    classifier: Tensor  # (D + 1, C + 1); the last column is background
    regressor: Tensor  # (D + 1, 4 C); gives box deltas times DELTA_SCALE
    cosine: bool = False

    def class_inputs(self, rows: Tensor) -> Tensor:
        """(..., D + 1): what the classifier multiplies. A cosine head has no bias."""
        if self.cosine:
            return functional.pad(COSINE_SCALE * functional.normalize(rows, dim=-1), (0, 1))
        return self.box_inputs(rows)

    @staticmethod
    def box_inputs(rows: Tensor) -> Tensor:
        return functional.pad(rows, (0, 1), value=1.0)

    def probabilities(self, rows: Tensor) -> Tensor:
        """(..., C + 1)."""
        classifier = functional.normalize(self.classifier, dim=0) if self.cosine else self.classifier
        return (self.class_inputs(rows) @ classifier).softmax(-1)

    def moved(self, rows: Tensor, boxes: Tensor, size: tuple[int, int]) -> Tensor:
        """(N, C, 4): each box, as each class's regressor would have it."""
        deltas = (self.box_inputs(rows) @ self.regressor).unflatten(1, (-1, 4))
        return clip(from_deltas(boxes[:, None], deltas / deltas.new_tensor(DELTA_SCALE)), size)

    def detect(self, rows: Tensor, boxes: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Faster R-CNN's post-processing: score above 0.05, NMS at 0.5 for each class, the best 100.

        Returns each detection's box, score, class index and the index of the row that gave it.
        """
        probabilities = self.probabilities(rows)[:, :-1]
        sources, labels = (probabilities > 0.05).nonzero(as_tuple=True)
        found, scores = self.moved(rows, boxes, size)[sources, labels], probabilities[sources, labels]
        solid = torch.nonzero((sizes(found) >= 0.01).all(1))[:, 0]
        keep = solid[batched_nms(found[solid], scores[solid], labels[solid], 0.5)[:100]]
        return found[keep], scores[keep], labels[keep], sources[keep]
