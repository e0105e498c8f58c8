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
    # A single shot teaches little, so its name is trusted sooner.
    return _LEAST + _EARNED * torch.sigmoid(level - _HALFWAY + 1.25 / shots)
