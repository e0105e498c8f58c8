"""Learning what the default method otherwise sets by hand."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsodcg.bank.episodes import Episode
from fsodcg.bank.records import IS, Support
from fsodcg.boxes import centres, sizes
from fsodcg.extractors import Extractor
from fsodcg.meta.learner import Learner
from fsodcg.methods import DefaultMethod, Method
from fsodcg.methods.default import Prior, naming, rows
from fsodcg.methods.default.familiarity import fit_prototypes, strangeness
from fsodcg.methods.default.head import blend
from fsodcg.methods.default.scorer import Scorer, linear
from fsodcg.methods.default.targets import Targets
from fsodcg.solvers import attach_gradient

_WAVES = 4  # along each axis, in the basis of positions
_FACTORS = ("ridge", "share")  # learned as factors, so that they stay positive
_SHIFTS = ("ridge_growth", "contrast", "objectness", "consensus", "trusted_level")


class PriorLearner(Learner):
    """Starts as the hand-set method, and learns departures from it by implicit differentiation at the optimum.

    Args:
        rate: Adam's learning rate for the scalar settings and the scale of each block.
        feature_rate: The same for each feature's scale and centre.
        decay: Draws every setting back towards the hand-set one.
        swapped_names: The share of classes that get another's name, so that text is not trusted blindly.
    """

    def __init__(
        self, rate: float = 0.003, feature_rate: float = 0.002, decay: float = 0.5, swapped_names: float = 0.7
    ) -> None:
        super().__init__()
        self.rate, self.feature_rate, self.decay, self.swapped_names = rate, feature_rate, decay, swapped_names

    def build(self, extractor: Extractor, width: int) -> None:
        self.extractor, self.blocks = extractor, extractor.blocks(width - rows.ADDED)
        usual = {key: torch.tensor(getattr(Prior(), key)) for key in (*_FACTORS, *_SHIFTS)}
        for key, value in usual.items():
            self.register_buffer(f"usual_{key}", value)
        self.departures = nn.ParameterDict({key: torch.zeros_like(value) for key, value in usual.items()})
        self.departures["blocks"] = torch.zeros(len(self.blocks))
        self.features = nn.ParameterDict({key: torch.zeros(width) for key in ("scales", "centre")})
        self.positions = nn.Parameter(torch.zeros(_WAVES**2, width))
        self.sharpness = nn.Parameter(torch.zeros(()))
        member = [[block.start <= column < block.stop for column in range(width)] for block in self.blocks]
        self.member = nn.Buffer(torch.tensor(member).float(), persistent=False)

    def prior(self) -> Prior:
        usual = {key: self.get_buffer(f"usual_{key}") for key in (*_FACTORS, *_SHIFTS)}
        settings = {key: usual[key] * self.departures[key].exp() for key in _FACTORS}
        settings |= {key: usual[key] + self.departures[key] for key in _SHIFTS}
        scales = (self.departures["blocks"] @ self.member + self.features["scales"]).exp()
        centre = self.features["centre"] * self.member.sum(0)
        return Prior(**settings, scales=scales, centre=centre, nuisance=self._nuisance())

    def loss(self, episode: Episode) -> Tensor:
        prior, query, support = self.prior(), episode.query, self._renamed(episode.support, episode.generator)
        targets = Targets.of(support)
        scorer = Scorer.of(support, targets, self.blocks, prior, torch.ones_like(support.owners, dtype=torch.long))
        with torch.no_grad():
            optima = [DefaultMethod().solver.minimise(each.objective, each.start()).weights for each in scorer.experts]
        solutions = [attach_gradient(each.objective, at, 15) for each, at in zip(scorer.experts, optima, strict=True)]
        texts = [self.extractor.score_names(part.features, support.embeddings) for part in (support, query)]
        strange = strangeness(query.features, self.blocks, fit_prototypes(support, self.blocks))
        trust = naming.trust(support, targets, texts[0], prior)
        logits = blend(linear(query.features, scorer.fold(solutions)), texts[1], trust, strange)
        return ranking_loss(logits * (self.sharpness + 0.7).exp(), query) + self._position_error(query)

    def method(self) -> Method:
        with torch.no_grad():
            return DefaultMethod().with_prior(self.prior())

    def baseline(self) -> Method:
        return DefaultMethod(meta_learned=False)

    def optimiser(self) -> torch.optim.Optimizer:
        groups = [
            {"params": [*self.departures.values(), self.sharpness], "lr": self.rate},
            {"params": list(self.features.values()), "lr": self.feature_rate},
            {"params": [self.positions], "lr": 2e-4, "weight_decay": 0.0},
        ]
        return torch.optim.AdamW(groups, weight_decay=self.decay)  # type: ignore[arg-type]

    def _renamed(self, support: Support, generator: torch.Generator) -> Support:
        names = support.embeddings
        swapped = torch.rand(len(names), 1, generator=generator, device=names.device) < self.swapped_names
        return replace(support, embeddings=torch.where(swapped, names.roll(1, 0), names))

    def _position_error(self, query: Support) -> Tensor:
        """A regression of the regions' features on where they are; its weights are the directions to hide."""
        regions = slice(1 + rows.SHAKEN, None)
        boxes, features = query.boxes[:, regions], query.features[:, regions]
        shares = (features[..., rows.LOG_SIZE] - 2).exp()
        place = centres(boxes) * shares / sizes(boxes).clamp_min(1e-3)
        waves = torch.cos(math.pi * place.clamp(0, 1)[..., None] * torch.arange(_WAVES, device=place.device))
        basis = (waves[..., 0, :, None] * waves[..., 1, None, :]).flatten(2)
        errors = ((basis @ self.positions - features) * self.member.sum(0)).square().sum(2)
        return (errors * (query.weights[:, regions] > 0)).mean()

    def _nuisance(self) -> Tensor | None:
        """Orthonormal directions in each borrowed block; none that the regression has not found yet."""
        found = []
        for block in (block for block in self.blocks if block.borrowed):
            directions, strengths, _ = torch.linalg.svd(
                self.positions.detach()[1:, block.columns].T, full_matrices=False
            )
            after = self.positions.shape[1] - block.stop
            found.append(functional.pad(directions * (strengths > 0), (0, 0, block.start, after)))
        return torch.cat(found, dim=1) if found else None


def ranking_loss(logits: Tensor, query: Support) -> Tensor:
    """Tracks AP: for each object, the chance that a tight box on it is drawn before any of an image's wrong boxes."""
    targets, owners = Targets.of(query), query.owners
    odds = (logits - logits.detach().amax((0, 1))).clamp_min(-30).exp() * (targets.mass * targets.real)[..., None]
    on_class = targets.near[..., None] & (targets.matches.relations == IS)
    own = targets.matches.own[..., None] & on_class
    elsewhere = (odds * ~on_class * query.complete[:, None]).sum((0, 1)) / len(query.images.unique())
    chance = (odds * own * targets.values).sum(1) / ((odds * own).sum(1) + elsewhere + 1e-20)
    return -((chance + 0.05).log() * owners).sum() / owners.sum().clamp_min(1)  # the floor spares hopeless objects
