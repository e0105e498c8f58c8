"""The conjugate gradient method."""

from collections.abc import Callable

import torch
from torch import Tensor


def ratio(numerator: Tensor, denominator: Tensor) -> Tensor:
    """The quotient, and 0 where the denominator has vanished; safe to differentiate."""
    usable = denominator > torch.finfo(denominator.dtype).tiny ** 0.5
    return torch.where(usable, numerator, 0) / torch.where(usable, denominator, 1)


def conjugate_gradient(
    times: Callable[[Tensor], Tensor], target: Tensor, steps: int, total: Callable[[Tensor], Tensor] = torch.sum
) -> Tensor:
    """Approach the solution of `times(x) = target` in `steps` products, from zero.

    `total` sums a matrix over each independent system. No value is read on the host, so a GPU never waits,
    and nothing is changed in place, so gradients pass through.
    """
    solution, residual, direction = torch.zeros_like(target), target, target
    norm = total(residual * residual)
    for _ in range(steps):
        product = times(direction)
        length = ratio(norm, total(direction * product))
        solution = solution + length * direction
        residual = residual - length * product
        previous, norm = norm, total(residual * residual)
        direction = residual + ratio(norm, previous) * direction
    return solution
