"""Convex problems on linear heads, and their solvers. Tensors in, tensors out.

Shapes: N rows, D features, M outputs. Weights are (D, M); logits are (N, M).
"""

from fsodcg.solvers.cg import conjugate_gradient
from fsodcg.solvers.implicit import attach_gradient
from fsodcg.solvers.losses import AbsoluteError, Loss, Sigmoid, Softmax, SquaredError
from fsodcg.solvers.newton import NewtonCG
from fsodcg.solvers.objective import Objective, Term
from fsodcg.solvers.result import Observer, Result, Solver, Status
from fsodcg.solvers.sgd import SGD

__all__ = [
    "SGD",
    "AbsoluteError",
    "Loss",
    "NewtonCG",
    "Objective",
    "Observer",
    "Result",
    "Sigmoid",
    "Softmax",
    "Solver",
    "SquaredError",
    "Status",
    "Term",
    "attach_gradient",
    "conjugate_gradient",
]
