"""Newton's method, with each step found by conjugate gradient."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fsodcg.solvers.cg import conjugate_gradient
from fsodcg.solvers.objective import Hessian, Objective
from fsodcg.solvers.result import Observer, Result, Solver, Status
from fsodcg.solvers.search import search_line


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
    cg_steps: int = 8
    rows: int | None = 1500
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
        weights, status, step = objective.project(start), Status.OUT_OF_STEPS, 0
        logits = objective.logits(weights)
        values = objective.values(weights, logits)
        if observe:
            observe(0, weights)
        while step < self.steps and status is Status.OUT_OF_STEPS:
            if step and objective.redraw:
                objective = objective.redraw()
                logits = objective.logits(weights)
                values = objective.values(weights, logits)
            gradient, hessian = objective.derivatives(weights, logits)
            if self.rows:
                hessian = hessian.sample(self.rows, generator)
            direction = self._direction(hessian, gradient, self.damping * self.damping_decay**step)
            if self.search:
                stepped, logits, lowered = search_line(objective, weights, logits, values, direction)
            else:
                stepped = weights + direction
            moved = objective.project(stepped)
            if moved is not stepped or not self.search:
                logits = objective.logits(moved)
                lowered = objective.values(moved, logits)
            if not (lowered.sum() + moved.sum()).isfinite():
                return Result(weights, Status.NOT_FINITE, step, (step + 1) * self.cg_steps)
            if self.tolerance and ((values - lowered).abs() <= self.tolerance * lowered.abs()).all():
                status = Status.CONVERGED
            weights, values, step = moved, lowered, step + 1
            if observe:
                observe(step, weights)
        return Result(weights, status, step, step * self.cg_steps)

    def _direction(self, hessian: Hessian, gradient: Tensor, damping: float) -> Tensor:
        times = (lambda vector: hessian.times(vector) + damping * vector) if damping else hessian.times
        return conjugate_gradient(times, -gradient, self.cg_steps, hessian.objective.total)
