"""Gradients through an optimum, without unrolling the solver that found it."""

import torch
from torch import Tensor

from fsodcg.solvers.cg import conjugate_gradient
from fsodcg.solvers.objective import Objective


def attach_gradient(objective: Objective, optimum: Tensor, cg_steps: int) -> Tensor:
    """Return `optimum` as a function of whatever `objective` was built from.

    The gradient g vanishes at the optimum, so the optimum moves by -H⁻¹ dg: the backward pass is one CG solve.
    """
    optimum = optimum.detach()
    gradient, hessian = objective.derivatives(optimum, objective.logits(optimum))
    if not gradient.requires_grad:
        return optimum

    @torch.no_grad()
    def solve(incoming: Tensor) -> Tensor:
        return conjugate_gradient(hessian.times, incoming, cg_steps, objective.total)

    gradient.register_hook(solve)
    return optimum - (gradient - gradient.detach())
