"""The linear score: one convex problem for each class and each kind of feature, folded into one matrix."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.bank.records import Support
from fsodcg.extractors import Block
from fsodcg.methods.default import rows
from fsodcg.methods.default.contrast import contrast_weights
from fsodcg.methods.default.prior import Prior
from fsodcg.methods.default.targets import Targets, suspects
from fsodcg.solvers import Objective, Sigmoid, Term

_BIAS = 3.0  # a large constant feature, so that the ridge hardly holds the bias
_START = -3.0  # the logit of an average row before any shot
_SIZE_SCALE = 0.25  # of each of the four size columns


@dataclass(frozen=True, eq=False)
class Expert:
    """A problem on some of the features. With few shots, two small experts do better than one that sees all."""

    objective: Objective
    columns: Tensor  # (E,) which features it reads
    mean: Tensor  # (E,)
    scale: Tensor  # (E,)
    share: Tensor | float

    def start(self) -> Tensor:
        return self.mean.new_zeros(len(self.mean) + 1, self.objective.terms[0].outputs)


@dataclass(frozen=True, eq=False)
class Scorer:
    """The experts' problems, with a column for each class in each of several fits, and the prior's own score."""

    experts: list[Expert]
    fixed: Tensor  # (D + 1, columns) what is added to the experts' weights; the last is the bias
    nuisance: Tensor | None

    @classmethod
    def of(cls, support: Support, targets: Targets, blocks: Sequence[Block], prior: Prior, used: Tensor) -> "Scorer":
        """`used`, (S, fits × C), says which records each column learns from."""
        features, average = support.features, (targets.mass / targets.mass.sum()).flatten()
        cues = torch.stack([features.new_ones(()) * weight for weight in (prior.objectness, prior.consensus)])
        shared = functional.pad(cues, (features.shape[2] - 2, 0)) + (0 if prior.centre is None else prior.centre)
        offset = features @ shared
        bias = _START - average @ offset.flatten()
        kinds = sorted({int(block.borrowed) for block in blocks}, reverse=True)
        total = sum(prior.share[kind] for kind in kinds)
        experts = [
            _expert(support, targets, [b for b in blocks if b.borrowed == kind], prior, used, offset + bias, total)
            for kind in kinds
        ]
        contrast = contrast_weights(support, blocks, prior, used)
        biases = bias - average @ features.flatten(0, 1) @ contrast
        return cls(experts, torch.cat([shared[:, None] + contrast, biases[None]]), prior.nuisance)

    def fold(self, solutions: Sequence[Tensor]) -> Tensor:
        """(D + 1, columns): the weights on raw rows that the experts' solutions amount to; the last is the bias."""
        weights = self.fixed
        for expert, solution in zip(self.experts, solutions, strict=True):
            slopes = expert.share * expert.scale[:, None] * solution[:-1]
            bias = expert.share * _BIAS * solution[-1] - expert.mean @ slopes
            if self.nuisance is not None:
                slopes = _without(slopes.T, self.nuisance[expert.columns]).T
            weights = weights.index_add(0, expert.columns, slopes) + functional.pad(
                bias[None], (0, 0, len(weights) - 1, 0)
            )
        return weights


def linear(features: Tensor, weights: Tensor) -> Tensor:
    return features @ weights[:-1] + weights[-1]


def _without(features: Tensor, directions: Tensor) -> Tensor:
    return features - features @ directions @ directions.T


def _expert(
    support: Support,
    targets: Targets,
    blocks: list[Block],
    prior: Prior,
    used: Tensor,
    offset: Tensor,
    total: Tensor | float,
) -> Expert:
    kind, width = int(blocks[0].borrowed), support.features.shape[2]
    # A shaken copy has no borrowed features of its own, so that expert sees regions alone.
    seen = slice(1 + rows.SHAKEN if kind else 0, None)
    parts = [*(block.columns for block in blocks), rows.SIZE]
    columns = torch.cat([torch.arange(width, device=offset.device)[part] for part in parts])
    inputs = torch.cat([support.features[:, seen, part] for part in parts], dim=2).flatten(0, 1)
    mass, values, weights, unsure, offset = (
        part[:, seen].flatten(0, 1) for part in (targets.mass, targets.values, targets.weights, targets.unsure, offset)
    )
    if prior.nuisance is not None:
        inputs = _without(inputs, prior.nuisance[columns])

    average = mass / mass.sum().clamp_min(1e-6)
    mean = average @ inputs
    inputs = inputs - mean
    *spreads, size_spread = (average @ inputs.square()).split([*(b.stop - b.start for b in blocks), 4])
    scales = [
        (b.scale / (spread.sum() + 1e-8).sqrt()).expand_as(spread) for b, spread in zip(blocks, spreads, strict=True)
    ]
    scale = torch.cat([*scales, _SIZE_SCALE / (size_spread + 1e-3).sqrt()])
    scale = scale if prior.scales is None else scale * prior.scales[columns]
    inputs = functional.pad(inputs * scale, (0, 1), value=_BIAS)

    with torch.no_grad():
        centred = inputs[:, :-1]
        likeness = centred @ ((values * weights).T @ centred).T / centred.norm(dim=1, keepdim=True).clamp_min(1e-6)
        weights = weights * ~suspects(likeness, unsure, mass) * (1 + kind * values)
    fits = used.shape[1] // values.shape[1]
    weights = weights.repeat(1, fits) * used.repeat_interleave(len(weights) // len(used), dim=0)
    shots = support.owners.sum(0).clamp_min(1).repeat(fits).to(inputs.dtype)
    term = Term(inputs, Sigmoid(values.repeat(1, fits), weights), used.shape[1], offset[:, None])
    return Expert(
        Objective([term], prior.ridge[kind] * shots ** prior.ridge_growth[kind]),
        columns,
        mean,
        scale,
        prior.share[kind] / total,
    )
