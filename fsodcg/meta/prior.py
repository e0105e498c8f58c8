"""Meta-learning for the default method."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsodcg.bank.device import DeviceBank
from fsodcg.bank.episodes import Episode
from fsodcg.bank.records import IS, Support
from fsodcg.extractors import Extractor
from fsodcg.meta.learner import Learner
from fsodcg.methods import DefaultMethod, Method
from fsodcg.methods.default import Prior, naming, rows
from fsodcg.methods.default.familiarity import fit_prototypes, strangeness
from fsodcg.methods.default.head import blend
from fsodcg.methods.default.scorer import Scorer, linear
from fsodcg.methods.default.targets import Targets
from fsodcg.solvers import attach_gradient

_SURVEYED = 1000  # records
_SOLVER, _CG_STEPS = DefaultMethod().solver, 15  # for the optimum, and for its gradient


class PriorLearner(Learner):
    """Learns the default method's `Prior` by implicit differentiation at the optimum.

    Args:
        rate: Adam's learning rate for the scales; the centre and the directions move more slowly.
        directions: How many directions of each block can be damped.
        decay: Draws the scales and the centre back towards the hand-set ones.
        swapped_names: The share of classes that get another's name, so that text is not trusted blindly.
    """

    def __init__(
        self, rate: float = 0.003, directions: int = 64, decay: float = 0.5, swapped_names: float = 0.7
    ) -> None:
        super().__init__()
        self.rate, self.directions, self.decay, self.swapped_names = rate, directions, decay, swapped_names

    def build(self, extractor: Extractor, width: int) -> None:
        self.extractor, self.blocks = extractor, extractor.blocks(width - rows.ADDED)
        self.scales, self.centre = (nn.Parameter(torch.zeros(width - rows.ADDED)) for _ in range(2))
        self.nuisance = nn.Parameter(torch.zeros(width, self.directions))
        self.sharpness = nn.Parameter(torch.tensor(0.7))

    @torch.no_grad()
    def survey(self, bank: DeviceBank) -> None:
        """Start by whitening the directions in which the regions of one image differ most."""
        records, sampled = bank.records[:_SURVEYED], slice(1 + rows.SHAKEN + rows.NEAREST, None)
        features, weights = records.features()[:, sampled].cpu(), records.weights[:, sampled, None].cpu()
        shares = functional.normalize(weights, p=1)
        spread = ((features - (shares * features).sum(1, keepdim=True)) * shares.sqrt()).flatten(0, 1)
        for block in self.blocks:
            variances, axes = torch.linalg.eigh(spread[:, block.columns].T @ spread[:, block.columns])
            count = max(min(self.directions, len(variances) // 4), 1)
            kept = (variances[-count] / variances[-count:].clamp_min(1e-12)).clamp(0, 1).sqrt()
            self.nuisance[block.columns, :count] = axes[:, -count:] * (1 - kept).sqrt()

    def prior(self) -> Prior:
        scales, centre = (functional.pad(part, (0, rows.ADDED)) for part in (self.scales, self.centre))
        return Prior(scales.exp(), centre, self.nuisance.clone())

    def loss(self, episode: Episode) -> Tensor:
        prior, query, support = self.prior(), episode.query, self._renamed(episode.support, episode.generator)
        targets = Targets.of(support)
        scorer = Scorer.of(support, targets, self.blocks, prior, torch.ones_like(support.owners, dtype=torch.long))
        with torch.no_grad():
            optima = [_SOLVER.minimise(each.objective, each.start()).weights for each in scorer.experts]
        solutions = [
            attach_gradient(each.objective, at, _CG_STEPS) for each, at in zip(scorer.experts, optima, strict=True)
        ]
        texts = [self.extractor.score_names(part.features, support.embeddings) for part in (support, query)]
        strange = strangeness(query.features, self.blocks, fit_prototypes(support, self.blocks))
        trust = naming.trust(support, targets, texts[0])
        logits = blend(linear(query.features, scorer.fold(solutions)), texts[1], trust, strange)
        return ranking_loss(logits * self.sharpness.exp(), query)

    def method(self) -> Method:
        with torch.no_grad():
            return DefaultMethod().with_prior(self.prior())

    def baseline(self) -> Method:
        return DefaultMethod(meta_learned=False)

    def optimiser(self) -> torch.optim.Optimizer:
        groups: list[dict[str, Any]] = [
            {"params": [self.scales, self.sharpness]},
            {"params": [self.centre], "lr": self.rate / 3},
            {"params": [self.nuisance], "lr": self.rate / 5, "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, self.rate, weight_decay=self.decay)

    def _renamed(self, support: Support, generator: torch.Generator) -> Support:
        names = support.embeddings
        swapped = torch.rand(len(names), 1, generator=generator, device=names.device) < self.swapped_names
        return replace(support, embeddings=torch.where(swapped, names.roll(1, 0), names))


def ranking_loss(logits: Tensor, query: Support) -> Tensor:
    """Tracks AP: for each object, the chance that a tight box on it is drawn before any of an image's wrong boxes."""
    targets, owners = Targets.of(query), query.owners
    odds = (logits - logits.detach().amax((0, 1))).clamp_min(-30).exp() * (targets.mass * targets.real)[..., None]
    on_class = targets.near[..., None] & (targets.matches.relations == IS)
    own = targets.matches.own[..., None] & on_class
    elsewhere = (odds * ~on_class * query.complete[:, None]).sum((0, 1)) / len(query.images.unique())
    chance = (odds * own * targets.values).sum(1) / ((odds * own).sum(1) + elsewhere + 1e-20)
    return -((chance + 0.05).log() * owners).sum() / owners.sum().clamp_min(1)  # the floor spares hopeless objects
