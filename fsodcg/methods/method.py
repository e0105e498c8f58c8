"""What every way of learning classes provides."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from fsodcg.bank.records import Records, Support
from fsodcg.bank.scene import View
from fsodcg.extractors import Extractor
from fsodcg.solvers import Objective, Result, Solver
from fsodcg.structures import Detections


class Head(ABC):
    """A fitted method. Subclasses are dataclasses of tensors and JSON values, which is how they are saved."""

    classes: tuple[str, ...]

    @abstractmethod
    def detect(self, view: View) -> Detections:
        """Its detections in the view's own pixels, down to a low score. 0.5 is the default threshold."""

    @abstractmethod
    def classify(self, view: View, boxes: Tensor) -> Tensor:
        """(N, C): the probability of each class, for boxes that are known to hold some object."""

    def without(self, classes: Collection[str]) -> "Head":
        """This head with nothing left of these classes, and the same output for the others, bit for bit."""
        return self


@dataclass(frozen=True)
class Estimate:
    """How a class fared on shots that were left out of the fit."""

    precision: float | None  # an estimate of AP50, 0 to 100; None if its shots lie in one image
    doubtful: dict[int, str]  # records that look mislabelled, with the class that each looks like


@dataclass(frozen=True, eq=False)
class Snapshot:
    step: int
    seconds: float
    loss: float
    head: Head


@dataclass(eq=False)
class Trace:
    """Runs a method's solves, and notes their steps, their time and what else the method reports."""

    curves: bool = False  # whether to keep snapshots; taking them is not counted as solving time
    steps: int = 0
    seconds: float = 0.0
    snapshots: list[Snapshot] = field(default_factory=list)
    estimates: dict[str, Estimate] = field(default_factory=dict)

    def solve(
        self, solver: Solver, objective: Objective, start: Tensor, head_of: Callable[[Tensor], Head] | None = None
    ) -> Result:
        """`head_of` turns weights into a head, for snapshots: at step 0, then whenever the count has grown by half."""
        due, resumed = 0, _clock(start)

        def snap(step: int, weights: Tensor) -> None:
            nonlocal due, resumed
            if head_of and step >= due:
                self.seconds += _clock(weights) - resumed
                head = head_of(weights.clone())
                self.snapshots.append(Snapshot(self.steps + step, self.seconds, float(objective(weights)), head))
                due, resumed = max(step + 1, step * 3 // 2), _clock(weights)

        result = solver.minimise(objective, start, snap if self.curves else None)
        if self.curves and head_of and self.snapshots[-1].step != self.steps + result.steps:
            due = 0
            snap(result.steps, result.weights)
        self.seconds += _clock(result.weights) - resumed
        self.steps += result.steps
        return result


def _clock(tensor: Tensor) -> float:
    if tensor.is_cuda:
        torch.cuda.synchronize(tensor.device)
    return time.perf_counter()


class Method(ABC):
    """Chooses the rows that stand for a shot, and fits a head on them."""

    refits_base: ClassVar[bool] = False  # whether its head answers for the base classes too, as TFA's does
    needs_base_shots: ClassVar[bool] = False  # whether a benchmark gives it K shots of each base class as well
    tiles: ClassVar[bool] = False  # whether it looks at tiles for small objects

    @abstractmethod
    def choose(self, view: View, box: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Pick a shot's rows, after row 0, which is `box` itself.

        Returns further boxes to describe, the indices of regions, and the weight of each of those regions.
        `generator` is on the CPU, so that every device draws the same.
        """

    @abstractmethod
    def fit(self, support: Support, extractor: Extractor, trace: Trace) -> Head:
        """Learn `support.classes`."""

    def describe(self, view: View, boxes: Tensor | None = None) -> Tensor:
        """The rows of these boxes, or of all regions."""
        return view.rows if boxes is None else view.extractor.describe(view.regions, boxes)

    def record(self, view: View, box: Tensor, seed: int) -> Records:
        """The record of one shot; `box` is in the image's pixels."""
        box = box.to(view.offset) - view.offset
        extra, chosen, weights = self.choose(view, box, torch.Generator().manual_seed(seed))
        boxes = torch.cat([box[None], extra])
        return Records.of(
            torch.cat([self.describe(view, boxes), self.describe(view)[chosen]]),
            torch.cat([boxes, view.regions.boxes[chosen]]) + view.offset,
            torch.cat([weights.new_ones(len(boxes)), weights]),
        )
