"""Tiles, for objects that would shrink to nothing when a large image is scaled to the network's size."""

import math
import statistics
from collections.abc import Sequence

import torch
from torchvision.ops import nms

from fsodcg.bank.scene import Window
from fsodcg.bank.shots import Shot
from fsodcg.boxes import centres
from fsodcg.structures import Detections

_SMALLEST = 768  # pixels; a smaller tile would only be scaled up
_OBJECTS_ACROSS = 16
_WORTHWHILE = 1.5  # an image is tiled only if it is this many tiles long
_OVERLAP = 1 / 6


def choose_tile(shots: Sequence[Shot]) -> int:
    """The side of a class's tiles in pixels, from the size of its shots; 0 for no tiles."""
    side = statistics.median(math.sqrt((s.box[2] - s.box[0]) * (s.box[3] - s.box[1])) for s in shots)
    # Sides grow by doubling, so that classes of like size share their tiles.
    tile = _SMALLEST * 2 ** max(0, round(math.log2(_OBJECTS_ACROSS * side / _SMALLEST)))
    return tile if statistics.median(max(shot.size) for shot in shots) > _WORTHWHILE * tile else 0


def windows(size: tuple[int, int], tile: int) -> list[Window | None]:
    """Overlapping tiles that cover an image, or just None, which is the whole of it."""
    if not tile or max(size) <= _WORTHWHILE * tile:
        return [None]
    columns, rows = (_spans(length, tile) for length in size)
    return [(left, top, right, bottom) for top, bottom in rows for left, right in columns]


def _spans(length: int, tile: int) -> list[tuple[int, int]]:
    if length <= tile:
        return [(0, length)]
    gaps = math.ceil((length - tile) / (tile * (1 - _OVERLAP)))
    starts = [round(gap * (length - tile) / gaps) for gap in range(gaps + 1)]
    return [(start, start + tile) for start in starts]


def nearest(boxes: torch.Tensor, tiles: Sequence[Window | None]) -> list[int]:
    """For each box, the tile whose middle is nearest: the one that sees it best."""
    if tiles == [None]:
        return [0] * len(boxes)
    middles = centres(torch.tensor(tiles, dtype=torch.float32))
    return (centres(boxes)[:, None] - middles).square().sum(2).argmin(1).tolist()


def merge(parts: Sequence[Detections], tiles: Sequence[Window | None]) -> Detections:
    """Join each tile's detections, given in the image's pixels, so that an object on a seam is found once."""
    if tiles == [None]:
        return parts[0]
    owned = [part[torch.tensor(nearest(part.boxes, tiles)) == index] for index, part in enumerate(parts)]
    found = Detections.join(owned)
    kept = []
    for name in dict.fromkeys(found.labels):  # one class at a time, so that no class can affect another
        rows = found.named([name]).nonzero()[:, 0]
        kept.append(found[rows[nms(found.boxes[rows], found.scores[rows], 0.6)]])
    return Detections.join(kept)
