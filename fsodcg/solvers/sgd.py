"""Stochastic gradient descent with momentum: the baseline that Newton's method is measured against."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsodcg.solvers.objective import Objective, Term
from fsodcg.solvers.result import Observer, Result, Solver, Status

_CHECKED_EVERY = 100  # steps; a check makes a GPU wait


@dataclass
class SGD(Solver):
    """A constant learning rate, on batches of whole groups of rows.

    Args:
        steps: How many batches to take.
        rate: The learning rate.
        momentum: As in `torch.optim.SGD`.
        decay: Weight decay, as in `torch.optim.SGD`.
        batch: Groups of rows in a batch; an objective without groups is one batch.
    """

    steps: int = 1000
    rate: float = 0.001
    momentum: float = 0.9
    decay: float = 1e-4
    batch: int = 16

    def minimise(self, objective: Objective, start: Tensor, observe: Observer | None = None) -> Result:
        weights = safe = objective.project(start)
        velocity = torch.zeros_like(start)
        if observe:
            observe(0, weights)
        for step, batch in zip(range(1, self.steps + 1), self._batches(objective), strict=False):
            gradient, _ = batch.derivatives(weights, batch.logits(weights))
            velocity = self.momentum * velocity + gradient + self.decay * weights
            weights = objective.project(weights - self.rate * velocity)
            if step % _CHECKED_EVERY == 0 or step == self.steps:
                if not weights.isfinite().all():
                    return Result(safe, Status.NOT_FINITE, step, 0)
                safe = weights
            if observe:
                observe(step, weights)
        return Result(weights, Status.OUT_OF_STEPS, self.steps, 0)

    def _batches(self, objective: Objective) -> Iterator[Objective]:
        """Unbiased estimates of the objective, from groups in shuffled turns."""
        groups = [term.groups for term in objective.terms if term.groups is not None]
        names = torch.cat(groups).unique() if len(groups) == len(objective.terms) else torch.zeros(0)
        while len(names) <= self.batch:
            yield objective
        terms = [_Grouped(term, ids, names) for term, ids in zip(objective.terms, groups, strict=True)]
        generator, waiting = torch.Generator().manual_seed(0), list[int]()
        while True:
            if len(waiting) < self.batch:
                waiting += torch.randperm(len(names), generator=generator).tolist()
            chosen, waiting = waiting[: self.batch], waiting[self.batch :]
            yield replace(objective, terms=[term.batch(chosen) for term in terms])


class _Grouped:
    """A term cut into its groups once, since joining blocks is much faster than gathering rows."""

    def __init__(self, term: Term, ids: Tensor, names: Tensor) -> None:
        self.term = term
        columns = [term.features, term.loss.targets, term.loss.weights, *([] if term.offset is None else [term.offset])]
        self.blocks = [
            [column[rows] for column in columns] for rows in ((ids == name).nonzero()[:, 0] for name in names)
        ]

    def batch(self, chosen: list[int]) -> Term:
        features, targets, weights, *offset = map(torch.cat, zip(*(self.blocks[at] for at in chosen), strict=True))
        loss = type(self.term.loss)(targets, weights * len(self.blocks) / len(chosen))
        return Term(features, loss, self.term.outputs, *offset)
