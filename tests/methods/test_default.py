"""The default method's parts, each against a slow and plain version or a planted answer."""

import math

import torch

from fsodcg.bank.scene import View
from fsodcg.boxes import iou, share_inside
from fsodcg.extractors import Extractor
from fsodcg.extractors.pooling import pooled_blocks
from fsodcg.methods.default import rows
from fsodcg.methods.default.head import suppress
from fsodcg.methods.default.snapping import snap
from fsodcg.structures import Regions


class Pooling(Extractor):
    extract = None

    def blocks(self, width):
        return pooled_blocks(0, width)


def test_snapping_moves_every_edge_towards_the_object_unless_the_name_is_trusted():
    patches = torch.tensor([0.0, 1.0]).repeat(20, 30, 1)
    patches[5:15, 8:20] = torch.tensor([1.0, 0.0])
    truth = torch.tensor([80.0, 50, 200, 150])
    view = View(Pooling(), Regions(truth[None], torch.zeros(1, 6), (300, 200), {"patches": patches}))
    weights = torch.tensor([4.0, 0, -4, 0, 0, 0, *[0] * rows.ADDED]).expand(2, -1)
    boxes = truth + torch.tensor([[-20.0, -15, 20, 15], [20, 15, -20, -15], [20, 15, 20, 15]])
    moved, kept = snap(view, boxes.expand(2, -1, -1), weights, torch.tensor([0.1, 0.8]))
    assert ((moved - truth).abs() < (boxes - truth).abs()).all()
    assert torch.equal(kept, boxes)


def test_suppression_is_close_to_soft_nms_one_box_at_a_time():
    generator = torch.Generator().manual_seed(0)
    corners = 100 * torch.rand(40, 2, generator=generator)
    boxes = torch.cat([corners, corners + 20 + 20 * torch.rand(40, 2, generator=generator)], dim=1)
    scores = torch.rand(40, generator=generator).sort(descending=True).values
    overlap, inside, left, done, expected = iou(boxes, boxes), share_inside(boxes, boxes), scores.tolist(), [], {}
    while len(done) < 40:
        best = max(set(range(40)) - set(done), key=left.__getitem__)
        expected[best] = left[best] * (1 - 0.7 * max(inside[best, done].tolist(), default=0))
        left = [score * math.exp(-(overlap[best, other] ** 2) / 0.3) for other, score in enumerate(left)]
        done.append(best)
    found = suppress(boxes[None], scores[None])[0]
    agrees = (found - torch.tensor([expected[row] for row in range(40)])).abs() < 0.01
    assert agrees.sum() >= 32  # chains of overlapping boxes may be taken in another order
    assert (found - scores).abs().mean() > 0.1


def test_a_box_around_several_stronger_ones_is_lowered_and_one_around_a_single_one_is_not():
    first, second, around = [0.0, 0, 10, 10], [80.0, 80, 90, 90], [0.0, 0, 100, 100]
    boxes = torch.tensor([[first, second, around], [first, [200.0, 200, 210, 210], around]])
    group, single = suppress(boxes, torch.tensor([0.9, 0.8, 0.6]).expand(2, -1))[:, 2].tolist()
    assert group < 0.31
    assert single > 0.59
