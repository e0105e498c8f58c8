"""A line search on cached logits: it never touches the features again."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fsodcg.solvers.cg import ratio
from fsodcg.solvers.objective import Objective

_TRIALS = 12


def search_line(
    objective: Objective, weights: Tensor, logits: Sequence[Tensor], values: Tensor, direction: Tensor
) -> tuple[Tensor, list[Tensor], Tensor]:
    """Move each problem along `direction`, never uphill. Returns the new weights, logits and values."""
    changes = objective.changes(direction)

    def moved(length: Tensor) -> tuple[Tensor, list[Tensor]]:
        return weights + length * direction, [old + length * step for old, step in zip(logits, changes, strict=True)]

    # One Newton step in the length, from the full step, mends most of the error of a sampled Hessian.
    full_weights, full_logits = moved(torch.ones_like(values))
    slope = objective.total(2 * objective.ridge * (full_weights - objective.centre) * direction)
    bend = objective.total(2 * objective.ridge * direction * direction)
    for term, term_logits, change in zip(objective.terms, full_logits, changes, strict=True):
        gradient, curvature = term.loss.derivatives(term_logits)
        slope = slope + objective.total(gradient * change)
        bend = bend + objective.total(curvature.times(change) * change)
    length = (1 - ratio(slope, bend)).clamp(0.25, 3)

    for trial in range(_TRIALS + 1):
        new_weights, new_logits = moved(length)
        new_values = objective.values(new_weights, new_logits)
        worse = ~(new_values <= values + 4 * torch.finfo(values.dtype).eps * values.abs())
        if not worse.any():
            break
        length = torch.where(worse, length / 3 if trial < _TRIALS - 1 else 0, length)
    return new_weights, new_logits, new_values
