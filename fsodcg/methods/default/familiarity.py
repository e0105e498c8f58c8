"""A penalty for regions that look unlike the shots. A linear score alone finds something in any kind of image."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.bank.records import Support
from fsodcg.extractors import Block

_GUESS = 0.55  # the cosine between two objects of a class, before any two have been seen
_ALIKE, _VETO = 0.62, 25.0


def appearance(features: Tensor, blocks: Sequence[Block]) -> Tensor:
    """What is in each box, at unit length."""
    block = next((block for block in blocks if block.part == "inside"), blocks[0])
    return functional.normalize(features[..., block.columns], dim=-1)


def fit_prototypes(support: Support, blocks: Sequence[Block]) -> Tensor:
    """(C, A + 1): each class's mean appearance, then the cosine to it that a new object should reach."""
    looks, owners = appearance(support.features[:, 0], blocks), support.owners.to(support.features.dtype)
    mean = owners.T @ looks / owners.sum(0).clamp_min(1)[:, None]
    length = mean.norm(dim=1, keepdim=True).clamp_min(1e-6)
    # Shots of one image share its light and its camera, so they say nothing of how alike new objects will be.
    apart = (support.images[:, None] != support.images).to(looks.dtype)
    cosines, pairs = ((owners * (table @ owners)).sum(0) for table in (apart * (looks @ looks.T), apart))
    images = (owners / ((1 - apart) @ owners).clamp_min(1)).sum(0).clamp_min(1)
    expected = (_GUESS + (images - 1) * cosines / pairs.clamp_min(1)) / images
    return torch.cat([mean, expected[:, None]], dim=1) / length


def strangeness(features: Tensor, blocks: Sequence[Block], prototypes: Tensor) -> Tensor:
    """(..., C): how far each row falls short of that cosine."""
    return (prototypes[:, -1] - appearance(features, blocks) @ prototypes[:, :-1].T).relu()


def veto(strange: Tensor, prototypes: Tensor) -> Tensor:
    """A further penalty, which no name can lift, for classes whose shots look much alike."""
    return _VETO * (prototypes[:, -1] - _ALIKE).relu() * strange
