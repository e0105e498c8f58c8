"""A search on cached logits: it never touches the features again."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fsodcg.solvers.cg import ratio
from fsodcg.solvers.objective import Objective

_TRIALS = 12


@dataclass(frozen=True, eq=False)
class Point:
    """Weights with each term's logits; or a move of the weights, with how far it moves those logits."""

    weights: Tensor
    logits: Sequence[Tensor]

    def plus(self, length: Tensor, move: "Point") -> "Point":
        logits = [torch.addcmul(old, length, change) for old, change in zip(self.logits, move.logits, strict=True)]
        return Point(self.weights + length * move.weights, logits)

    def times(self, length: Tensor) -> "Point":
        return Point(length * self.weights, [length * part for part in self.logits])


def search(
    objective: Objective, at: Point, values: Tensor, move: Point, last: Point | None
) -> tuple[Point, Point, Tensor]:
    """Go along `move`, and along the `last` move too, never uphill. Returns the move made, its end, the values there.

    The lengths come from one Newton step with the exact Hessian, which mends most of a sampled one's error.
    """
    end = at.plus(torch.ones_like(values), move)
    derivatives = [term.loss.derivatives(logits) for term, logits in zip(objective.terms, end.logits, strict=True)]
    pull_of_ridge = 2 * objective.ridge * (end.weights - objective.centre)
    gradient = Point(pull_of_ridge, [slope for slope, _ in derivatives])

    def dot(first: Point, second: Point) -> Tensor:
        pairs = zip([first.weights, *first.logits], [second.weights, *second.logits], strict=True)
        return torch.stack([objective.total(a * b) for a, b in pairs]).sum(0)

    def bent(along: Point) -> Point:
        pairs = zip(derivatives, along.logits, strict=True)
        return Point(2 * objective.ridge * along.weights, [curvature.times(part) for (_, curvature), part in pairs])

    bend = bent(move)
    slope, curve, aside = dot(gradient, move), dot(bend, move), torch.zeros_like(values)
    if last is not None:
        cross, last_curve = dot(bend, last), dot(bent(last), last)
        shared = ratio(cross, curve)
        aside = -ratio(dot(gradient, last) - shared * slope, 1.001 * last_curve - shared * cross)
        slope = slope + aside * cross
    best = move.times((1 - ratio(slope, curve)).clamp(0.1, 10))
    best = best if last is None else best.plus(aside, last)

    for trial in range(_TRIALS + 1):
        end = at.plus(torch.ones_like(values), best)
        lowered = objective.values(end.weights, end.logits)
        worse = ~(lowered <= values + 4 * torch.finfo(values.dtype).eps * values.abs())
        if not worse.any():
            break
        # Fall back on `move` alone, which is sure to start downhill.
        length = 3.0**-trial if trial < _TRIALS - 1 else 0.0
        best = best.times(~worse).plus(worse * values.new_full((), length), move)
    return best, end, lowered
