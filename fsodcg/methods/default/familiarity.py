"""A penalty for regions that look unlike the shots. A linear score alone finds something in any kind of image."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from fsodcg.bank.records import Support
from fsodcg.extractors import Block

_GUESS = 0.55  # the cosine between two objects of a class, before any two have been seen


def appearance(features: Tensor, blocks: Sequence[Block]) -> Tensor:
    """What is in each box, at unit length."""
    block = next((block for block in blocks if block.part == "inside"), blocks[0])
    return functional.normalize(features[..., block.columns], dim=-1)


def fit_prototypes(support: Support, blocks: Sequence[Block]) -> Tensor:
    """(C, A + 1): each class's mean appearance, then the cosine to it that a new object should reach."""
    shots = support.owners.sum(0, keepdim=True).T.clamp_min(1)
    looks = appearance(support.features[:, 0], blocks)
    mean = support.owners.T.to(looks.dtype) @ looks / shots
    length = mean.norm(dim=1, keepdim=True).clamp_min(1e-6)
    between_shots = (shots * length.square() - 1 + _GUESS) / shots
    return functional.pad(mean / length, (0, 1)) + functional.pad(between_shots / length, (mean.shape[1], 0))


def strangeness(features: Tensor, blocks: Sequence[Block], prototypes: Tensor) -> Tensor:
    """(..., C): how far each row falls short of that cosine."""
    return (prototypes[:, -1] - appearance(features, blocks) @ prototypes[:, :-1].T).relu()
