"""Losses as functions of the logits, with their first and second derivatives in closed form."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

# Probabilities below exp(-30) change no sum, but their products are denormal numbers, which CPUs handle slowly.
_LOWEST_LOG = -30.0


@dataclass(frozen=True, eq=False)
class Curvature:
    """Each row's Hessian in its logits: `diag(scale)`, less `scale ⊗ coupling` for a softmax."""

    scale: Tensor  # (N, M)
    coupling: Tensor | None = None

    def times(self, change: Tensor) -> Tensor:
        if self.coupling is not None:
            change = change - (self.coupling * change).sum(1, keepdim=True)
        return self.scale * change

    def diagonal(self) -> Tensor:
        return self.scale if self.coupling is None else self.scale * (1 - self.coupling)

    def sample(self, rows: Tensor, chance: Tensor) -> "Curvature":
        """An unbiased estimate from `rows`, each of which was drawn with its `chance`."""
        return Curvature(self.scale[rows] / chance[:, None], None if self.coupling is None else self.coupling[rows])


@dataclass(frozen=True, eq=False)
class Loss(ABC):
    """A weighted sum over rows."""

    targets: Tensor
    weights: Tensor  # (N, 1), or (N, M) where the loss is separable

    separable: ClassVar[bool] = True  # whether each output is a problem of its own

    @abstractmethod
    def value(self, logits: Tensor) -> Tensor:
        """(M,) for a separable loss, else (1,)."""

    @abstractmethod
    def derivatives(self, logits: Tensor) -> tuple[Tensor, Curvature]:
        """The gradient in the logits, (N, M), and the curvature."""


class Softmax(Loss):
    """Cross-entropy; `targets` is (N,), the index of each row's class."""

    separable = False

    def value(self, logits: Tensor) -> Tensor:
        return -(self.weights * logits.log_softmax(1).gather(1, self.targets[:, None])).sum(0)

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Curvature]:
        probabilities = logits.log_softmax(1).clamp_min(_LOWEST_LOG).exp()
        scale = self.weights * probabilities
        return scale.scatter_add(1, self.targets[:, None], -self.weights), Curvature(scale, probabilities)


class Sigmoid(Loss):
    """Binary cross-entropy for each output; `targets` is (N, M), in [0, 1]."""

    def value(self, logits: Tensor) -> Tensor:
        return (self.weights * (functional.softplus(logits, threshold=-_LOWEST_LOG) - self.targets * logits)).sum(0)

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Curvature]:
        probabilities = torch.sigmoid(logits.clamp_min(_LOWEST_LOG))
        curvature = Curvature(self.weights * probabilities * (1 - probabilities))
        return self.weights * (probabilities - self.targets), curvature


class SquaredError(Loss):
    """The squared difference from `targets`, (N, M)."""

    def value(self, logits: Tensor) -> Tensor:
        return (self.weights * (logits - self.targets).square()).sum(0)

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Curvature]:
        scale = (2 * self.weights).expand_as(logits)
        return scale * (logits - self.targets), Curvature(scale)


class AbsoluteError(Loss):
    """The absolute difference from `targets`, (N, M). It has no curvature, so it is for SGD."""

    def value(self, logits: Tensor) -> Tensor:
        return (self.weights * (logits - self.targets).abs()).sum(0)

    def derivatives(self, logits: Tensor) -> tuple[Tensor, Curvature]:
        return self.weights * (logits - self.targets).sign(), Curvature(torch.zeros_like(logits))
