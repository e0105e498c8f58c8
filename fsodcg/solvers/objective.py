"""A regularised loss of a linear head, with its gradient and Hessian-vector products."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fsodcg.solvers.losses import Curvature, Loss
from fsodcg.solvers.products import coarse, pull, push


def unconstrained(weights: Tensor) -> Tensor:
    return weights


@dataclass(frozen=True, eq=False)
class Term:
    """A loss on `features @ weights + offset`, for the next `outputs` columns of the weights."""

    features: Tensor  # (N, D)
    loss: Loss
    outputs: int
    offset: Tensor | None = None  # (N, outputs)
    groups: Tensor | None = None  # (N,) rows of one group go into the same batch of SGD


@dataclass(frozen=True, eq=False)
class Objective:
    """The sum of its terms, plus `sum(ridge * (weights - centre) ** 2)`.

    Terms share one weight matrix side by side, as a classifier and a box regressor do; their rows may differ.
    Methods take the logits as well as the weights, since computing them is the dear part.
    """

    terms: Sequence[Term]
    ridge: Tensor | float = 0.0  # broadcasts to (D, M)
    centre: Tensor | float = 0.0
    redraw: Callable[[], "Objective"] | None = None  # for augmentation: the objective of the next step
    project: Callable[[Tensor], Tensor] = unconstrained  # applied to the weights after each step

    @property
    def separable(self) -> bool:
        """Whether each column is a problem of its own, with its own step lengths."""
        return len(self.terms) == 1 and self.terms[0].loss.separable

    def total(self, entries: Tensor) -> Tensor:
        """Sum a matrix over each problem: (M,) if separable, else (1,)."""
        return entries.sum(0) if self.separable else entries.sum().reshape(1)

    def split(self, weights: Tensor) -> Sequence[Tensor]:
        return weights.split([term.outputs for term in self.terms], dim=1)

    def changes(self, direction: Tensor) -> list[Tensor]:
        """How far each term's logits move when the weights move by `direction`."""
        return [push(term.features, part) for term, part in zip(self.terms, self.split(direction), strict=True)]

    def logits(self, weights: Tensor) -> list[Tensor]:
        pairs = zip(self.terms, self.changes(weights), strict=True)
        return [logits if term.offset is None else logits + term.offset for term, logits in pairs]

    def values(self, weights: Tensor, logits: Sequence[Tensor]) -> Tensor:
        """The value of each problem."""
        values = self.total(self.ridge * (weights - self.centre).square())
        for term, term_logits in zip(self.terms, logits, strict=True):
            values = values + self.total(term.loss.value(term_logits)[None])
        return values

    def __call__(self, weights: Tensor) -> Tensor:
        return self.values(weights, self.logits(weights)).sum()

    def derivatives(self, weights: Tensor, logits: Sequence[Tensor]) -> tuple[Tensor, "Hessian"]:
        gradients, blocks = [], []
        for term, term_logits in zip(self.terms, logits, strict=True):
            slope, curvature = term.loss.derivatives(term_logits)
            gradients.append(pull(term.features, slope))
            blocks.append((term.features, curvature))
        return torch.cat(gradients, dim=1) + 2 * self.ridge * (weights - self.centre), Hessian(self, blocks)


@dataclass(frozen=True, eq=False)
class Hessian:
    """An objective's Hessian at one point, never formed: each term's rows with their curvature."""

    objective: Objective
    blocks: Sequence[tuple[Tensor, Curvature]]

    def times(self, direction: Tensor) -> Tensor:
        parts = zip(self.blocks, self.objective.split(direction), strict=True)
        products = [pull(features, curvature.times(push(features, part))) for (features, curvature), part in parts]
        return torch.cat(products, dim=1) + 2 * self.objective.ridge * direction

    def sample(self, rows: int, generator: torch.Generator) -> "Hessian":
        """An unbiased estimate from about `rows` rows of each term, drawn by their curvature."""
        return Hessian(self.objective, [_sample(*block, rows, generator) for block in self.blocks])


def _sample(features: Tensor, curvature: Curvature, rows: int, generator: torch.Generator) -> tuple[Tensor, Curvature]:
    if len(features) <= 1.5 * rows:  # copying the rows would cost more than it saves
        return coarse(features), curvature
    tiny = torch.finfo(features.dtype).tiny
    diagonal = curvature.diagonal()
    mass = (diagonal / diagonal.sum(0).clamp_min(tiny)).sum(1)  # rare classes get as many rows as common ones
    chance = (rows * mass / mass.sum().clamp_min(tiny)).clamp_max(1)
    chance = (rows * chance / chance.sum().clamp_min(tiny)).clamp_max(1)  # spend what the certain rows left over
    drawn = (torch.rand(len(chance), generator=generator, device=chance.device) < chance).nonzero()[:, 0]
    return coarse(features.index_select(0, drawn)), curvature.sample(drawn, chance[drawn])
