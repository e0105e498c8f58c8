"""How far to trust each class's name, judged by how strongly the name alone fires on its shots."""

import torch
from torch import Tensor

from fsodcg.bank.records import Support
from fsodcg.methods.default.prior import Prior
from fsodcg.methods.default.targets import Targets


def trust(support: Support, targets: Targets, text: Tensor, prior: Prior) -> Tensor:
    """(C,): the name's share of the logit. `text`, (S, R, C), holds the names' logits."""
    if not support.embeddings.shape[1]:
        return text.new_zeros(len(support.classes))
    shots = support.owners.sum(0).clamp_min(1)
    level = (text.masked_fill(~targets.hit[..., None], -20).amax(1) * support.owners).sum(0) / shots
    # A single shot teaches little, so its name is trusted sooner.
    return prior.least_trust + prior.earned_trust * torch.sigmoid(level - prior.trusted_level + 1.25 / shots)
