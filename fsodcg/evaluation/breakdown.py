"""What kind of mistake each detection is, at IoU 0.5."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from fsodcg.boxes import iou, share_inside
from fsodcg.data import Sample
from fsodcg.structures import Detections

KINDS = ("correct", "duplicate", "loose box", "wrong class", "background")
_CORRECT, _DUPLICATE, _LOOSE, _WRONG_CLASS, _BACKGROUND = range(len(KINDS))
_IN_CROWD = -1


@dataclass(frozen=True, eq=False)
class Breakdown:
    """The score and the kind of every detection in a data set that has `truths` true boxes."""

    scores: NDArray[np.float32]
    kinds: NDArray[np.int64]  # indices into KINDS
    truths: int

    @classmethod
    def of(cls, samples: Sequence[Sample], detections: Sequence[Detections]) -> "Breakdown":
        kinds = np.concatenate([_judge(*pair) for pair in zip(samples, detections, strict=True)])
        scores = np.concatenate([found.scores.numpy() for found in detections])
        truths = sum(int((~sample.crowd).sum()) for sample in samples)
        return cls(scores[kinds != _IN_CROWD], kinds[kinds != _IN_CROWD], truths)

    def counts(self) -> dict[str, int]:
        counts = dict(zip(KINDS, np.bincount(self.kinds, minlength=len(KINDS)).tolist(), strict=True))
        return {**counts, "missed": self.truths - counts["correct"]}

    def f1(self) -> float:
        return 200 * int((self.kinds == _CORRECT).sum()) / max(len(self.kinds) + self.truths, 1)

    def best_f1(self) -> tuple[float, float]:
        """The best F1 that any threshold gives, and that threshold."""
        if not len(self.scores):
            return 0.0, 0.0
        order = np.argsort(-self.scores, kind="stable")
        f1 = 200 * np.cumsum(self.kinds[order] == _CORRECT) / (np.arange(1, len(order) + 1) + self.truths)
        return float(f1.max()), float(self.scores[order[f1.argmax()]])


def _judge(sample: Sample, found: Detections) -> NDArray[np.int64]:
    truths = torch.tensor(sample.boxes, dtype=torch.float32)
    same = np.array(found.labels, dtype=object)[:, None] == np.array(sample.labels, dtype=object)
    overlap = iou(found.boxes, truths).numpy() * ~sample.crowd
    own = overlap * same
    in_crowd = share_inside(found.boxes, truths).numpy() * same * sample.crowd
    conditions = [in_crowd >= 0.5, own >= 0.5, (overlap >= 0.5) & ~same, own >= 0.1]
    kinds = np.select([met.any(1) for met in conditions], [_IN_CROWD, _DUPLICATE, _WRONG_CLASS, _LOOSE], _BACKGROUND)
    order = np.argsort(-found.scores.numpy(), kind="stable")
    for row in order[conditions[1].any(1)[order]]:
        if own[row].max() >= 0.5:
            kinds[row] = _CORRECT
            own[:, own[row].argmax()] = 0
    return kinds
