"""How far to trust each class's name, judged by how strongly the name alone fires on its shots."""

import torch
from torch import Tensor

from fsodcg.bank.records import Support
from fsodcg.methods.default.targets import Targets

_LEAST, _EARNED = 0.12, 0.65  # the trust in a name that never fires on the shots, and what firing adds
_HALFWAY = -2.75  # the name's logit on the shots that earns half of that


def trust(support: Support, targets: Targets, text: Tensor) -> Tensor:
    """(C,): the name's share of the logit. `text`, (S, R, C), holds the names' logits."""
    if not support.embeddings.shape[1]:
        return text.new_zeros(len(support.classes))
    shots = support.owners.sum(0).clamp_min(1)
    level = (text.masked_fill(~targets.hit[..., None], -20).amax(1) * support.owners).sum(0) / shots
    # Few shots say little about a name. How the other names fare says whether the network knows such photos.
    known = torch.sigmoid(level - _HALFWAY).mean()
    return _LEAST + (_EARNED + 0.1 * known / shots) * torch.sigmoid(level - _HALFWAY + (6 * known - 1.15) / shots)
