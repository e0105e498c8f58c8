"""The thesis's learner: a generator of novel weights, and a feature-wise regulariser λ on the base weights."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsodcg.bank.episodes import Episode
from fsodcg.bank.records import Support
from fsodcg.errors import InputError
from fsodcg.extractors import Extractor, Predictor
from fsodcg.meta.guided import Guide, from_blocks, query_loss, spread
from fsodcg.methods import TFA, Method
from fsodcg.methods.method import Trace
from fsodcg.methods.softmax import LabelledRows, SoftmaxHead, detection_objective, random_predictor, weights_of
from fsodcg.methods.tfa import combine, solve
from fsodcg.solvers import NewtonCG, Solver


class WeightGenerator(nn.Module):
    """From each class's mean feature to its weights, by one two-layer network for each kind of weight."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.classifier, self.box_weights, self.box_bias = (
            nn.Sequential(nn.Linear(width, outputs), nn.ReLU(), nn.Linear(outputs, outputs))
            for outputs in (width, 4 * width, 4)
        )

    def forward(self, support: Support) -> Predictor:
        owners = support.owners.to(support.features.dtype)
        means = (owners / owners.sum(0).clamp_min(1)).T @ support.features[:, 0]
        classifier = functional.pad(self.classifier(means), (0, 1))
        regressor = torch.cat([self.box_weights(means), self.box_bias(means)], dim=1).unflatten(1, (-1, 4))
        blocks = 0.1 * torch.cat([classifier[..., None], regressor], dim=2)
        return from_blocks(support.classes, blocks, torch.zeros_like(classifier[0]), cosine=True)


class Regulariser(nn.Module):
    """λ: how firmly each feature's base weights are held where they started."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.classifier = nn.Parameter(0.1 * torch.randn(width))
        self.regressor = nn.Parameter(0.1 * torch.randn(width + 1))  # the last is the bias's

    def forward(self, classes: tuple[str, ...], base: Predictor) -> Tensor:
        ridge = torch.stack([functional.pad(self.classifier, (0, 1)), *[self.regressor] * 4], dim=1).square()
        return spread(classes, base, ridge, torch.zeros_like(ridge))


class ThesisLearner(Guide):
    """TFA+CG+meta. Gradients pass through the unrolled Newton-CG steps.

    Args:
        generator: Whether to generate the novel classes' first weights; otherwise they are random.
        regulariser: Whether to learn λ; otherwise the base weights move freely.
        inner_steps: Newton steps in an episode.
        steps: Newton steps at meta-testing.
        damping: Added to the Hessian's diagonal. The thesis has none, which diverges on highly correlated features.
        rows: The most rows for each shot.
        rate: The outer loop's learning rate, for SGD with momentum 0.9 and weight decay 1e-4.
    """

    def __init__(
        self,
        generator: bool = True,
        regulariser: bool = True,
        inner_steps: int = 5,
        steps: int = 100,
        damping: float = 0.0,
        rows: int = 512,
        rate: float = 0.01,
    ) -> None:
        super().__init__()
        if not (generator or regulariser):
            raise InputError("without the generator and the regulariser there is nothing to learn; test tfa_cg instead")
        self.generator, self.regulariser, self.damping = generator, regulariser, damping
        self.inner_steps, self.steps, self.rows, self.rate = inner_steps, steps, rows, rate

    def build(self, extractor: Extractor, width: int) -> None:
        self.generate = WeightGenerator(width) if self.generator else None
        self.hold = Regulariser(width) if self.regulariser else None

    def solver(self, steps: int) -> Solver:
        return NewtonCG.fixed(steps, damping=self.damping)

    def adapt(self, support: Support, base: Predictor, steps: int, trace: Trace) -> SoftmaxHead:
        novel = self.generate(support) if self.generate else random_predictor(support.classes, support.features, True)
        start = combine(base, novel)
        objective = detection_objective(LabelledRows.of(support), start)
        if self.hold:
            objective = replace(objective, ridge=self.hold(support.classes, base), centre=weights_of(start))
        return solve(self.solver(steps), objective, start, trace)

    def loss(self, episode: Episode) -> Tensor:
        head = self.adapt(episode.support, self.base_of(episode), self.inner_steps, Trace())
        return query_loss(head.predictor, episode)

    def baseline(self) -> Method:
        return TFA(self.solver(self.steps), rows=self.rows)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), self.rate, momentum=0.9, weight_decay=1e-4)
