"""The default extractor's rows."""

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms

from fsodcg.boxes import centres, from_centres, sizes


def pool(patches: Tensor, boxes: Tensor) -> Tensor:
    height, width, _ = patches.shape

    def cover(low: Tensor, high: Tensor, cells: int) -> Tensor:
        edges = torch.arange(cells, device=low.device)
        return (torch.minimum(high[:, None] * cells, edges + 1) - torch.maximum(low[:, None] * cells, edges)).relu()

    area = cover(boxes[:, 1], boxes[:, 3], height)[:, :, None] * cover(boxes[:, 0], boxes[:, 2], width)[:, None]
    return area.flatten(1) @ patches.flatten(0, 1)


def describe(own: Tensor, patches: Tensor, boxes: Tensor) -> Tensor:
    inside, wide, core = (pool(patches, from_centres(centres(boxes), s * sizes(boxes))) for s in (1, 1.5, 0.5))
    blocks = [functional.normalize(block, dim=1) for block in (inside, wide - inside, core)]
    return torch.cat([own, *blocks, sizes(boxes).clamp_min(1e-3).log() / 4], dim=1)


def text_logits(rows: Tensor, embeddings: Tensor) -> Tensor:
    return (rows[..., 2 : 2 + embeddings.shape[1]] @ embeddings.T + rows[..., :1]) * rows[..., 1:2].exp()


def best_by_text(boxes: Tensor, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    rows, labels = (logits > -5.3).nonzero(as_tuple=True)
    scores = logits[rows, labels].sigmoid()
    keep = batched_nms(boxes[rows], scores, labels, 0.5)[:300]
    return boxes[rows[keep]], scores[keep], labels[keep]
