"""Moving each edge of a box one step up the slope of its class's score.

The pooled part of the score holds for any box, not only for regions, and it learned from shaken shots what a good fit
looks like. It is taken here as a mean over a map of the patches' scores, which costs four look-ups a box.
"""

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.bank.scene import View
from fsodcg.boxes import areas, centres, clip, from_centres, sizes
from fsodcg.extractors.pooling import CORE, WIDE
from fsodcg.methods.default import rows

_PROBE, _STEP, _FARTHEST = 0.15, 0.06, 0.08  # in box sizes; the step is for each unit of logit across the probe
_TINY = 1e-5  # of the picture's area


def snap(view: View, boxes: Tensor, weights: Tensor, trust: Tensor) -> Tensor:
    """(C, N, 4) boxes, moved by their classes' (C, D) weights; as they are, if the extractor pools nothing."""
    parts = {block.part: block.columns for block in view.extractor.blocks(weights.shape[1] - rows.ADDED)}
    if "ring" not in parts:
        return boxes
    patches = functional.normalize(view.regions.maps["patches"].float(), dim=2)
    directions = torch.stack([weights[:, parts[part]] for part in ("inside", "ring", "core")], dim=1)
    maps = (directions @ patches.flatten(0, 1).T).unflatten(2, patches.shape[:2])
    totals = functional.pad(maps.cumsum(2).cumsum(3), (1, 0, 1, 0)) / maps[0, 0].numel()

    span, edges = sizes(boxes).repeat(1, 1, 2), torch.eye(4, device=boxes.device)
    probes = boxes[:, :, None] + _PROBE * span[:, :, None] * torch.cat([edges, -edges])
    probes = (probes / boxes.new_tensor(view.regions.size * 2)).flatten(1, 2).clamp(0, 1)
    (inside, area), (wide, wide_area), (core, core_area) = (_sums(totals, probes, scale) for scale in (1, WIDE, CORE))
    ring = (wide[:, 1] - inside[:, 1]) / (wide_area - area + _TINY)
    scores = inside[:, 0] / (area + _TINY) + ring + core[:, 2] / (core_area + _TINY)
    scores = scores + (rows.size_columns(sizes(probes)) @ weights[:, rows.SIZE, None])[..., 0]
    ahead, behind = scores.unflatten(1, (-1, 2, 4)).unbind(2)
    pace = ((0.75 - trust) / 0.2).clamp(0, 1)  # a network that knows a class by name frames it well already
    moves = (_STEP * pace[:, None, None] * (ahead - behind)).clamp(-_FARTHEST, _FARTHEST)
    return clip(boxes + moves * span, view.regions.size)


def _sums(totals: Tensor, boxes: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    """Each map's sum, (C, maps, N), over the boxes at this scale, and their areas, (C, N)."""
    boxes = from_centres(centres(boxes), scale * sizes(boxes)).clamp(0, 1)
    corners = boxes[..., [0, 1, 2, 1, 0, 3, 2, 3]].unflatten(2, (4, 2))
    values = functional.grid_sample(totals, 2 * corners - 1, padding_mode="border", align_corners=True)
    return values @ boxes.new_tensor([1, -1, -1, 1]), areas(boxes)
