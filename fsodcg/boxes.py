"""Geometry of `xyxy` boxes. Leading dimensions broadcast, so one call serves an image or a batch of them."""

import math

import torch
from torch import Tensor

_TINY = 1e-6
_LARGEST_GROWTH = math.log(1000 / 16)  # Faster R-CNN's bound on a decoded size


def sizes(boxes: Tensor) -> Tensor:
    """(..., 2): width and height."""
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Tensor) -> Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: Tensor) -> Tensor:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def from_centres(centre: Tensor, size: Tensor) -> Tensor:
    return torch.cat([centre - size / 2, centre + size / 2], dim=-1)


def clip(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    return torch.minimum(boxes.clamp_min(0), boxes.new_tensor([*size, *size]))


def intersections(first: Tensor, second: Tensor) -> Tensor:
    """(..., N, M): the area that each of N boxes shares with each of M."""
    a, b = first[..., :, None, :], second[..., None, :, :]
    width = torch.minimum(a[..., 2], b[..., 2]) - torch.maximum(a[..., 0], b[..., 0])
    height = torch.minimum(a[..., 3], b[..., 3]) - torch.maximum(a[..., 1], b[..., 1])
    return width.clamp_min(0) * height.clamp_min(0)


def iou(first: Tensor, second: Tensor) -> Tensor:
    """(..., N, M): intersection over union; 0 for empty boxes."""
    shared = intersections(first, second)
    return shared / (areas(first)[..., :, None] + areas(second)[..., None, :] - shared).clamp_min(_TINY)


def share_inside(first: Tensor, second: Tensor) -> Tensor:
    """(..., N, M): how much of each of N boxes lies inside each of M."""
    return intersections(first, second) / areas(first)[..., :, None].clamp_min(_TINY)


def to_deltas(boxes: Tensor, targets: Tensor) -> Tensor:
    """(..., 4): the shift, in box sizes, and the log growth that turn `boxes` into `targets`."""
    size = sizes(boxes).clamp_min(_TINY)
    growth = (sizes(targets).clamp_min(_TINY) / size).log()
    return torch.cat([(centres(targets) - centres(boxes)) / size, growth], dim=-1)


def from_deltas(boxes: Tensor, deltas: Tensor) -> Tensor:
    """The inverse of `to_deltas`."""
    size = sizes(boxes)
    return from_centres(
        centres(boxes) + deltas[..., :2] * size, size * deltas[..., 2:].clamp_max(_LARGEST_GROWTH).exp()
    )
