"""A score for the object filling the box and staying out of the ring around it.

The experts weigh the box and its ring separately. Here one direction, "patch of this class", serves both, so a single
shot is enough to learn it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.bank.records import Support
from fsodcg.extractors import Block
from fsodcg.solvers import NewtonCG, Objective, SquaredError, Term

_ELSEWHERE = 8  # regions of each record that stand for the rest of its image
_RIDGE, _BIAS = 0.1, 3.0
_INSIDE_GAIN, _RING_GAIN = 1.5, -0.9


def contrast_weights(support: Support, blocks: Sequence[Block], used: Tensor) -> Tensor:
    """(D, columns): weights on raw rows, for the columns of `used`; zero if the extractor pools no ring."""
    features = support.features
    weights = features.new_zeros(features.shape[2], used.shape[1])
    parts = {block.part: block.columns for block in blocks}
    if not {"inside", "core", "ring"} <= parts.keys():
        return weights
    on_shot = torch.stack([features[:, 0, parts[part]] for part in ("inside", "core", "ring")], dim=1)
    patches = torch.cat([on_shot, features[:, -_ELSEWHERE:, parts["core"]]], dim=1)
    patches = functional.pad(patches - patches.mean((0, 1)), (0, 1), value=_BIAS)

    owned = (support.owners.repeat(1, used.shape[1] // len(support.classes)) * used).to(features.dtype)
    background = used * owned.sum(0) / used.sum(0).clamp_min(1)
    counts = torch.stack([owned, owned, 2 * owned, *[background] * _ELSEWHERE], dim=1)
    wanted = (torch.arange(patches.shape[1], device=used.device) < 2)[:, None].expand_as(counts).to(features.dtype)
    term = Term(patches.flatten(0, 1), SquaredError(wanted.flatten(0, 1), counts.flatten(0, 1)), used.shape[1])
    start = features.new_zeros(patches.shape[2], used.shape[1])
    directions = NewtonCG.fixed(1, cg_steps=30).minimise(Objective([term], _RIDGE), start).weights[:-1]

    steps = (on_shot[:, :2].mean(1) - on_shot[:, 2]) @ directions
    directions = directions / ((steps * owned).sum(0) / owned.sum(0).clamp_min(1)).clamp_min(0.1)
    weights[parts["inside"]], weights[parts["ring"]] = _INSIDE_GAIN * directions, _RING_GAIN * directions
    return weights
