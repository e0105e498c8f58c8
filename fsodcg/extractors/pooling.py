"""Describing any box by the patches in it and around it."""

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.boxes import centres, from_centres, sizes
from fsodcg.extractors.extractor import Block
from fsodcg.solvers.products import push

WIDE, CORE = 1.5, 0.5  # the outside of the ring and the middle, in box sizes


def pool(patches: Tensor, boxes: Tensor) -> Tensor:
    """(N, 3 × width): the mean patch of each box, of the ring around it, and of its middle, each at unit length.

    `patches` is (rows, columns, width), and `boxes` are shares of the picture.
    """
    centre, size = centres(boxes), sizes(boxes).clamp_min(1e-3)
    inside, wide, core = (_cover(from_centres(centre, scale * size), *patches.shape[:2]) for scale in (1, WIDE, CORE))
    sums = push(torch.stack([inside, wide - inside, core], dim=1).flatten(0, 1), patches.flatten(0, 1))
    return functional.normalize(sums, dim=1, eps=1e-6).view(boxes.shape[0], 3 * patches.shape[2])


def pooled_blocks(start: int, stop: int) -> list[Block]:
    """The blocks of what `pool` gives, where that fills these columns of a row."""
    ring, core = (start + part * (stop - start) // 3 for part in (1, 2))
    return [Block(start, ring, 1.2, part="inside"), Block(ring, core, part="ring"), Block(core, stop, part="core")]


def _cover(boxes: Tensor, rows: int, columns: int) -> Tensor:
    """(N, rows × columns): the share of each patch that each box covers."""

    def along(axis: int, cells: int) -> Tensor:
        edges = torch.arange(cells, device=boxes.device)
        low, high = cells * boxes[:, axis, None], cells * boxes[:, axis + 2, None]
        return (torch.minimum(high, edges + 1) - torch.maximum(low, edges)).relu()

    return (along(1, rows)[:, :, None] * along(0, columns)[:, None]).flatten(1)
