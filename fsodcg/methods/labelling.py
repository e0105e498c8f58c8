"""Which true box each row belongs to. Every method labels its rows from this one matching."""

from dataclasses import dataclass

from torch import Tensor

from fsodcg.bank.records import Support
from fsodcg.boxes import iou, share_inside, to_deltas


@dataclass(frozen=True, eq=False)
class Matches:
    """For each of the (S, R) rows, the true box that it overlaps most."""

    overlap: Tensor  # (S, R) IoU
    inside: Tensor  # (S, R) the share of the row's box that lies in the true one
    own: Tensor  # (S, R) bool: the true box is the record's own
    relations: Tensor  # (S, R, C) how the true box's label relates to each class
    deltas: Tensor  # (S, R, 4) from the row's box to the true one


def match(support: Support, own_only: bool = False) -> Matches:
    """`own_only` hides the image's other labelled boxes, as the published methods do."""
    truths = support.truths[:, :1] if own_only else support.truths
    overlap, best = iou(support.boxes, truths).max(2)
    matched = truths.gather(1, best[..., None].expand(-1, -1, 4))
    inside = share_inside(support.boxes[..., None, :], matched[..., None, :])[..., 0, 0]
    relations = support.relations[support.labels.gather(1, best)]
    return Matches(overlap, inside, best == 0, relations, to_deltas(support.boxes, matched))
