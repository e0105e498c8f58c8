"""MetaDet: a network T predicts a class's large-sample weights from those fitted on K shots."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from fsodcg.bank.episodes import Episode
from fsodcg.bank.records import Support
from fsodcg.extractors import Extractor, Predictor
from fsodcg.meta.guided import Guide, from_blocks, query_loss, spread, to_blocks
from fsodcg.methods import TFA, Method
from fsodcg.methods.method import Trace
from fsodcg.methods.softmax import LabelledRows, SoftmaxHead, detection_objective, random_predictor, weights_of
from fsodcg.methods.tfa import combine, solve
from fsodcg.solvers import NewtonCG, Solver


class MetaDet(Guide):
    """MetaDet's second stage. The first is the base detector, whose weights are T's targets.

    At meta-testing T is fixed: its prediction starts a second solve, and holds the novel weights near it.

    Args:
        hidden: The width of T's two hidden layers.
        detection_weight: Multiplies the detection loss, beside the squared distance to the large-sample weights.
        pull: The ridge that holds the novel weights near T's prediction.
        steps: Newton steps in each solve.
        rows: The most rows for each shot.
        rate: The outer loop's learning rate, for Adam.
    """

    def __init__(
        self,
        hidden: int = 512,
        detection_weight: float = 1.0,
        pull: float = 0.1,
        steps: int = 30,
        rows: int = 512,
        rate: float = 1e-3,
    ) -> None:
        super().__init__()
        self.hidden, self.detection_weight, self.pull = hidden, detection_weight, pull
        self.steps, self.rows, self.rate = steps, rows, rate

    def build(self, extractor: Extractor, width: int) -> None:
        size, hidden = 5 * (width + 1), self.hidden
        layers = [nn.Linear(size, hidden), nn.LeakyReLU(), nn.Linear(hidden, hidden), nn.LeakyReLU()]
        self.correction = nn.Sequential(*layers, nn.Linear(hidden, size))
        for parameter in self.correction[-1].parameters():
            nn.init.zeros_(parameter)  # so T starts as the identity

    def predict(self, fitted: Predictor, base: Predictor) -> Predictor:
        """T on each class that `base` does not know."""
        blocks = to_blocks(fitted)
        predicted = blocks + self.correction(blocks.flatten(1)).reshape(blocks.shape)
        kept = [blocks[at] if name in base.classes else predicted[at] for at, name in enumerate(fitted.classes)]
        return from_blocks(fitted.classes, torch.stack(kept), fitted.classifier[:, -1])

    def loss(self, episode: Episode) -> Tensor:
        assert episode.teacher is not None
        base = self.base_of(episode)
        predicted = self.predict(self._few_shot(episode.support, base, self.steps, Trace()), base)
        errors = (to_blocks(predicted) - to_blocks(episode.teacher))[len(base.classes) :]
        return errors.square().sum((1, 2)).mean() + self.detection_weight * query_loss(predicted, episode)

    def adapt(self, support: Support, base: Predictor, steps: int, trace: Trace) -> SoftmaxHead:
        start = self.predict(self._few_shot(support, base, steps, trace), base)
        free = torch.zeros_like(to_blocks(start)[0])
        ridge = spread(start.classes, base, free, free + self.pull)
        objective = replace(detection_objective(LabelledRows.of(support), start), ridge=ridge, centre=weights_of(start))
        return solve(_solver(steps), objective, start, trace)

    def baseline(self) -> Method:
        return TFA(_solver(self.steps), cosine=False, rows=self.rows)

    def optimiser(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.rate)

    @staticmethod
    def _few_shot(support: Support, base: Predictor, steps: int, trace: Trace) -> Predictor:
        start = combine(base, random_predictor(support.classes, support.features, cosine=False))
        return solve(_solver(steps), detection_objective(LabelledRows.of(support), start), start, trace).predictor


def _solver(steps: int) -> Solver:
    """The head is plain, like the base detector's, so it takes the damping that the thesis gives its plain head."""
    return NewtonCG.fixed(steps, damping=0.4, damping_decay=0.9)
