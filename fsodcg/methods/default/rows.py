"""Which rows stand for a shot, and the columns that this method adds to the extractor's."""

import torch
from torch import Tensor
from torch.quasirandom import SobolEngine

from fsodcg.bank.scene import View
from fsodcg.boxes import centres, clip, from_centres, iou, share_inside, sizes

# A record is the shot's box, its shaken copies, the regions nearest to it, and a sample of the others.
ROWS, SHAKEN, NEAREST = 108, 40, 14

# The added columns, counted from the end.
ADDED = 6
LOG_SIZE, SIZE, OBJECTNESS, CONSENSUS = slice(-6, -4), slice(-6, -2), -2, -1


def describe(view: View, boxes: Tensor | None = None) -> Tensor:
    """The extractor's rows, then each box's log size, its square, its objectness, and how many regions agree on it."""
    regions = view.regions
    rows = view.rows if boxes is None else view.extractor.describe(regions, boxes)
    boxes = regions.boxes if boxes is None else boxes
    sources = boxes if boxes is regions.boxes else regions.boxes[iou(boxes, regions.boxes).argmax(1)]
    consensus = iou(sources, regions.boxes).square().square().sum(1).clamp_min(1).log()
    cues = torch.stack([view.extractor.objectness(rows), consensus], dim=1)
    return torch.cat([rows, size_columns(sizes(boxes) / boxes.new_tensor(regions.size)), cues], dim=1)


def size_columns(shares: Tensor) -> Tensor:
    """(..., 4), from widths and heights as shares of the picture's."""
    log_size = shares.clamp_min(1e-3).log() + 2
    return torch.cat([log_size, log_size.square() / 2], dim=-1)


def is_near(overlap: Tensor, inside: Tensor) -> Tensor:
    """Whether a box is a poor or a good box on an object, rather than something else in the image."""
    return (overlap > 0.15) | (inside > 0.7)


def shake(box: Tensor, size: tuple[int, int], seed: int) -> Tensor:
    """Copies of a box, from almost exact to far off, which teach what a good fit looks like."""
    strengths = torch.linspace(1 / SHAKEN, 1, SHAKEN)[:, None]
    noise = (2 * SobolEngine(5, scramble=True, seed=seed).draw(SHAKEN) - 1) * strengths
    shift, growth, zoom = noise.to(box).split([2, 2, 1], dim=1)
    return clip(from_centres(centres(box) + 0.6 * shift * sizes(box), sizes(box) * (0.8 * (growth + zoom)).exp()), size)


def sample(boxes: Tensor, box: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The indices of the regions to keep, and how many regions each stands for."""
    overlap = iou(boxes, box[None])[:, 0]
    near = is_near(overlap, share_inside(boxes, box[None])[:, 0])
    order = (overlap + near).argsort(descending=True, stable=True)
    end = max(int(near.sum()), NEAREST)
    nearest, close, far = order[:NEAREST], order[NEAREST:end], order[end:]
    room = ROWS - 1 - SHAKEN - NEAREST
    for_close = min(len(close), max(NEAREST, room - len(far)))
    chosen, weights = [nearest], [box.new_ones(len(nearest))]
    for pool, count in ((close, for_close), (far, room - for_close)):
        chosen.append(pool[torch.randperm(len(pool), generator=generator)[:count].to(pool.device)])
        weights.append(box.new_full(chosen[-1].shape, len(pool) / max(len(chosen[-1]), 1)))
    return torch.cat(chosen), torch.cat(weights)
