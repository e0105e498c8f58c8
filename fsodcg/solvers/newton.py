"""Newton's method, with each step found by conjugate gradient."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from fsodcg.solvers.cg import conjugate_gradient
from fsodcg.solvers.objective import Hessian, Objective, unconstrained
from fsodcg.solvers.result import Observer, Result, Solver, Status
from fsodcg.solvers.search import Point, search

_WARM_UP = 5  # steps over which the tuned path grows to its full rows and products


@dataclass
class NewtonCG(Solver):
    """The defaults are the tuned path; `NewtonCG.fixed` is the thesis's.

    Args:
        steps: The most Newton steps to take.
        cg_steps: Hessian-vector products in each step.
        rows: About how many rows, drawn by curvature, stand for the Hessian; null for all.
        search: Whether to search the line, which makes every step go downhill.
        tolerance: Stop once a step lowers the loss by less than this share of it; 0 takes every step.
        damping: Added to the Hessian's diagonal.
        damping_decay: Multiplies the damping after each step.
    """

    steps: int = 60
    cg_steps: int = 12
    rows: int | None = 2000
    search: bool = True
    tolerance: float = 1e-4
    damping: float = 0.0
    damping_decay: float = 1.0

    @classmethod
    def fixed(cls, steps: int, cg_steps: int = 2, damping: float = 0.0, damping_decay: float = 1.0) -> "NewtonCG":
        """Full steps on all rows, with no search and no early stop. Gradients pass through it."""
        return cls(steps, cg_steps, None, False, 0.0, damping, damping_decay)

    def minimise(self, objective: Objective, start: Tensor, observe: Observer | None = None) -> Result:
        generator = torch.Generator(start.device).manual_seed(0)
        at, values = _evaluate(objective, objective.project(start))
        last, products = None, 0
        if observe:
            observe(0, at.weights)
        for step in range(self.steps):
            if step and objective.redraw:
                objective, last = objective.redraw(), None
                at, values = _evaluate(objective, at.weights)
            gradient, hessian = objective.derivatives(at.weights, at.logits)
            # Far from the optimum a rough step does as well as a careful one.
            effort = min((step + 1) / _WARM_UP, 1) if self.search else 1
            if self.rows:
                hessian = hessian.sample(math.ceil(effort * self.rows), generator)
            cg_steps = math.ceil(effort * self.cg_steps)
            direction = _solve(hessian, -gradient, cg_steps, self.damping * self.damping_decay**step)
            products += cg_steps
            if self.search:
                last, end, lowered = search(objective, at, values, Point(direction, objective.changes(direction)), last)
                if objective.project is not unconstrained:
                    end, lowered = _evaluate(objective, objective.project(end.weights))
            else:
                end, lowered = _evaluate(objective, objective.project(at.weights + direction))
            if not (lowered.sum() + end.weights.sum()).isfinite():
                return Result(at.weights, Status.NOT_FINITE, step, products)
            if observe:
                observe(step + 1, end.weights)
            if self.tolerance and effort == 1 and ((values - lowered).abs() <= self.tolerance * lowered.abs()).all():
                return Result(end.weights, Status.CONVERGED, step + 1, products)
            at, values = end, lowered
        return Result(at.weights, Status.OUT_OF_STEPS, self.steps, products)


def _evaluate(objective: Objective, weights: Tensor) -> tuple[Point, Tensor]:
    logits = objective.logits(weights)
    return Point(weights, logits), objective.values(weights, logits)


def _solve(hessian: Hessian, target: Tensor, steps: int, damping: float) -> Tensor:
    times = (lambda vector: hessian.times(vector) + damping * vector) if damping else hessian.times
    return conjugate_gradient(times, target, steps, hessian.objective.total)
