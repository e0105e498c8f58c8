"""What meta-training asks of a learner."""

import inspect
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from torch import Tensor, nn
from torch.optim import Optimizer

from fsodcg.bank.device import DeviceBank
from fsodcg.bank.episodes import Episode
from fsodcg.extractors import Extractor
from fsodcg.methods import Method


class Learner(nn.Module, ABC):
    """Parameters that make a method learn better from few shots.

    Keep each argument of the constructor as an attribute of the same name: checkpoints store them, so they must be
    numbers, strings or lists of them.
    """

    needs_base: ClassVar[bool] = False  # whether its episodes have pseudo-base classes, with their `Predictor`

    @abstractmethod
    def build(self, extractor: Extractor, width: int) -> None:
        """Make the parameters, on the CPU, for rows of `width` features."""

    def survey(self, bank: DeviceBank) -> None:
        """Start the parameters from statistics of the bank. It is called once, after `build`, before a new run."""

    @abstractmethod
    def loss(self, episode: Episode) -> Tensor:
        """Learn from the support, and return the loss on the query. Every parameter must take part."""

    @abstractmethod
    def method(self) -> Method:
        """The method that uses what has been learned."""

    @abstractmethod
    def baseline(self) -> Method:
        """The same rows and solver, without meta-learning."""

    @abstractmethod
    def optimiser(self) -> Optimizer:
        """For the outer loop."""

    def recorder(self) -> Method:
        """The method whose `record` makes the bank's rows."""
        return self.baseline()

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}
