"""What each row should score, and how sure we are of that, when images are only partly labelled."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsodcg.bank.records import DENIED, IS, IS_NOT, Support
from fsodcg.methods.default.rows import SHAKEN, is_near
from fsodcg.methods.labelling import Matches, match

_OTHER_CLASS, _UNLABELLED, _DENIED = 0.3, 0.1, 3.0  # weights, beside 1 for a row on the class's own shot
_SUSPECTS = 0.1


@dataclass(frozen=True, eq=False)
class Targets:
    matches: Matches
    real: Tensor  # (S, R) bool: a region, not a shaken copy
    near: Tensor  # (S, R) bool: on some labelled box
    hit: Tensor  # (S, R) bool: a region that finds the record's own shot, or comes closest to it
    mass: Tensor  # (S, R) how many regions a row stands for, once an image's records have shared theirs out
    values: Tensor  # (S, R, C) rises with the IoU, so that tight boxes outscore loose ones
    weights: Tensor  # (S, R, C)
    unsure: Tensor  # (S, R, C) bool: might be an object of the class that nobody labelled

    @classmethod
    def of(cls, support: Support) -> "Targets":
        found = match(support)
        real = (torch.arange(support.weights.shape[1], device=support.weights.device) > SHAKEN) & (support.weights > 0)
        near = is_near(found.overlap, found.inside)
        _, image, counts = support.images.unique(return_inverse=True, return_counts=True)
        mass = support.weights * torch.where(real, torch.where(near, found.own, 1 / counts[image, None]), 1)

        own_overlap = found.overlap * (real & found.own)
        closest = (own_overlap == own_overlap.amax(1, keepdim=True)) & (own_overlap > 0)
        fit = torch.maximum(((found.overlap - 0.45) / 0.5).clamp_max(1) * (found.overlap >= 0.5), 0.5 * closest)

        relations, complete = found.relations, support.complete[:, None]
        on_box = (relations == IS) + _OTHER_CLASS * (relations == IS_NOT) + _DENIED * (relations == DENIED)
        weights = torch.where(near[..., None], on_box, _UNLABELLED).maximum(complete * _OTHER_CLASS)
        return cls(
            found,
            real,
            near,
            closest | (own_overlap >= 0.5),
            mass,
            fit[..., None] * (relations == IS),
            mass[..., None] * weights,
            (real & ~near)[..., None] & ~complete,
        )


def suspects(likeness: Tensor, unsure: Tensor, mass: Tensor) -> Tensor:
    """(N, C) bool: of the unsure rows, the tenth that look most like each class. They are probably its objects."""
    order = likeness.masked_fill(~unsure, -torch.inf).argsort(0, descending=True)
    seen = (mass[:, None] * unsure).gather(0, order).cumsum(0)
    return torch.zeros_like(unsure).scatter(0, order, seen < _SUSPECTS * seen[-1]) & unsure
