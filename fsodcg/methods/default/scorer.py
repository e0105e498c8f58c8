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
_CUES = (0.2, 0.4)  # the weights of objectness and consensus
_RIDGES, _SHARES = (0.2, 0.09), (0.65, 0.35)  # of the experts on pooled and on borrowed features


@dataclass(frozen=True, eq=False)
class Expert:
    """A problem on some of the features. With few shots, two small experts do better than one that sees all."""

    objective: Objective
    columns: Tensor  # (E,) which features it reads
    mean: Tensor  # (E,)
    scale: Tensor  # (E,)
    nuisance: Tensor  # (E, directions)
    share: float  # of the logit

    def start(self) -> Tensor:
        return self.mean.new_zeros(len(self.mean) + 1, self.objective.terms[0].outputs)


@dataclass(frozen=True, eq=False)
class Scorer:
    """The experts' problems, with a column for each class in each of several fits, and the prior's own score."""

    experts: list[Expert]
    fixed: Tensor  # (D + 1, columns) what is added to the experts' weights; the last is the bias

    @classmethod
    def of(cls, support: Support, targets: Targets, blocks: Sequence[Block], prior: Prior, used: Tensor) -> "Scorer":
        """`used`, (S, fits × C), says which records each column learns from."""
        features, average = support.features, (targets.mass / targets.mass.sum()).flatten()
        shared = prior.centre + functional.pad(features.new_tensor(_CUES), (features.shape[2] - 2, 0))
        offset = features @ shared
        bias = _START - average @ offset.flatten()
        kinds = sorted({int(block.borrowed) for block in blocks}, reverse=True)
        total = sum(_SHARES[kind] for kind in kinds)
        experts = [
            _expert(support, targets, [b for b in blocks if b.borrowed == kind], prior, used, offset + bias, total)
            for kind in kinds
        ]
        contrast = contrast_weights(support, blocks, used)
        biases = bias - average @ features.flatten(0, 1) @ contrast
        return cls(experts, torch.cat([shared[:, None] + contrast, biases[None]]))

    def fold(self, solutions: Sequence[Tensor]) -> Tensor:
        """(D + 1, columns): the weights on raw rows that the experts' solutions amount to; the last is the bias."""
        weights = self.fixed
        for expert, solution in zip(self.experts, solutions, strict=True):
            slopes = expert.share * expert.scale[:, None] * solution[:-1]
            bias = expert.share * _BIAS * solution[-1] - expert.mean @ slopes
            slopes = damped(slopes.T, expert.nuisance).T
            weights = weights.index_add(0, expert.columns, slopes) + functional.pad(
                bias[None], (0, 0, len(weights) - 1, 0)
            )
        return weights


def linear(features: Tensor, weights: Tensor) -> Tensor:
    return features @ weights[:-1] + weights[-1]


def damped(features: Tensor, nuisance: Tensor) -> Tensor:
    return features - features @ nuisance @ nuisance.T


def _expert(
    support: Support,
    targets: Targets,
    blocks: list[Block],
    prior: Prior,
    used: Tensor,
    offset: Tensor,
    total: float,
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
    nuisance = torch.block_diag(*(prior.nuisance[block.columns] for block in blocks), offset.new_zeros(4, 0))
    inputs = damped(inputs, nuisance)

    average = mass / mass.sum().clamp_min(1e-6)
    mean = average @ inputs
    inputs = inputs - mean
    *spreads, size_spread = (average @ inputs.square()).split([*(b.stop - b.start for b in blocks), 4])
    scales = [
        (b.scale / (spread.sum() + 1e-8).sqrt()).expand_as(spread) for b, spread in zip(blocks, spreads, strict=True)
    ]
    scale = torch.cat([*scales, _SIZE_SCALE / (size_spread + 1e-3).sqrt()]) * prior.scales[columns]
    inputs = functional.pad(inputs * scale, (0, 1), value=_BIAS)

    with torch.no_grad():
        centred = inputs[:, :-1]
        likeness = centred @ ((values * weights).T @ centred).T / centred.norm(dim=1, keepdim=True).clamp_min(1e-6)
        weights = weights * ~suspects(likeness, unsure, mass) * (1 + kind * values)
    fits = used.shape[1] // values.shape[1]
    weights = weights.repeat(1, fits) * used.repeat_interleave(len(weights) // len(used), dim=0)
    term = Term(inputs, Sigmoid(values.repeat(1, fits), weights), used.shape[1], offset[:, None])
    return Expert(Objective([term], _RIDGES[kind]), columns, mean, scale, nuisance, _SHARES[kind] / total)
