"""MAML and Meta-SGD, whose inner loop is a few gradient steps. learn2learn takes them."""

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from fsodcg.bank.episodes import Episode
from fsodcg.bank.records import Support
from fsodcg.errors import InputError
from fsodcg.extractors import Extractor, Predictor
from fsodcg.meta.guided import Guide, from_blocks, query_loss, spread, to_blocks
from fsodcg.methods import TFA, Method
from fsodcg.methods.method import Trace
from fsodcg.methods.softmax import LabelledRows, SoftmaxHead, detection_objective, random_predictor
from fsodcg.methods.tfa import combine, solve
from fsodcg.solvers import Objective, Observer, Result, Solver, Status


def _algorithms() -> Any:
    try:
        with contextlib.redirect_stderr(io.StringIO()):  # it imports gym, which prints a notice
            from learn2learn import algorithms
    except ImportError:
        raise InputError("MAML and Meta-SGD need learn2learn; install it with `make learn2learn`") from None
    return algorithms


@dataclass
class GradientSteps(Solver):
    """Full-batch steps by a learn2learn algorithm, which `wrap` puts around a module.

    The module holds the weights' distance from their start, as tasks differ in their number of classes.
    """

    steps: int
    wrap: Callable[[nn.Module], Any]

    def minimise(self, objective: Objective, start: Tensor, observe: Observer | None = None) -> Result:
        training = torch.is_grad_enabled()
        with torch.enable_grad():
            task = self.wrap(nn.ParameterList([torch.zeros_like(start)])).clone()
        for step in range(self.steps + 1):
            with torch.enable_grad():
                weights = objective.project(start + next(task.module.parameters()))
                if step < self.steps:
                    task.adapt(objective(weights), first_order=not training)
            weights = weights if training else weights.detach()
            if observe:
                observe(step, weights)
        return Result(weights, Status.OUT_OF_STEPS, self.steps, 0)


class MAML(Guide):
    """Learns the weights that every novel class starts from, in TFA's cosine head.

    Args:
        steps: Gradient steps, in an episode and at meta-testing alike.
        inner_rate: Their learning rate; Meta-SGD starts from it.
        rows: The most rows for each shot.
        rate: The outer loop's learning rate, for Adam.
    """

    def __init__(self, steps: int = 5, inner_rate: float = 0.01, rows: int = 512, rate: float = 1e-3) -> None:
        super().__init__()
        _algorithms()
        self.steps, self.inner_rate, self.rows, self.rate = steps, inner_rate, rows, rate

    def build(self, extractor: Extractor, width: int) -> None:
        self.start = nn.Parameter(to_blocks(random_predictor(("",), torch.zeros(width), cosine=True))[0].contiguous())

    def solver(self, classes: tuple[str, ...], base: Predictor, steps: int) -> Solver:
        return self._plain(steps)

    def adapt(self, support: Support, base: Predictor, steps: int, trace: Trace) -> SoftmaxHead:
        blocks = self.start.expand(len(support.classes), -1, -1)
        start = combine(base, from_blocks(support.classes, blocks, self.start[:, 0], cosine=True))
        objective = detection_objective(LabelledRows.of(support), start)
        return solve(self.solver(support.classes, base, steps), objective, start, trace)

    def loss(self, episode: Episode) -> Tensor:
        return query_loss(self.adapt(episode.support, self.base_of(episode), self.steps, Trace()).predictor, episode)

    def baseline(self) -> Method:
        return TFA(self._plain(self.steps), rows=self.rows)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.rate)

    def _plain(self, steps: int) -> Solver:
        return GradientSteps(steps, lambda module: _algorithms().MAML(module, self.inner_rate))


class MetaSGD(MAML):
    """MAML that also learns a rate for each feature and kind of weight: one set for base classes, one for novel."""

    def build(self, extractor: Extractor, width: int) -> None:
        super().build(extractor, width)
        self.rates = nn.Parameter(torch.full((2, width + 1, 5), self.inner_rate))

    def solver(self, classes: tuple[str, ...], base: Predictor, steps: int) -> Solver:
        rates = spread(classes, base, *self.rates)
        return GradientSteps(steps, lambda module: _algorithms().MetaSGD(module, lrs=[rates]))
