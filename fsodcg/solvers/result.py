"""What every solver takes and returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum

from torch import Tensor

from fsodcg.solvers.objective import Objective

Observer = Callable[[int, Tensor], None]
"""Called with the step count and the weights, at the start (step 0) and after each step."""


class Status(Enum):
    CONVERGED = "converged"
    OUT_OF_STEPS = "out of steps"
    NOT_FINITE = "not finite"  # a step overflowed; the weights are the last finite ones


@dataclass(frozen=True, eq=False)
class Result:
    weights: Tensor
    status: Status
    steps: int
    products: int  # Hessian-vector products


class Solver(ABC):
    @abstractmethod
    def minimise(self, objective: Objective, start: Tensor, observe: Observer | None = None) -> Result:
        """Lower `objective` from the weights `start`."""
