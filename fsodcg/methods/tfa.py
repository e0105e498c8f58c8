"""TFA: fine-tune the last layer for base and novel classes together, on K shots of each."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.bank.records import Support
from fsodcg.bank.scene import View
from fsodcg.extractors import Extractor, Predictor
from fsodcg.methods.method import Head, Method, Trace
from fsodcg.methods.softmax import (
    LabelledRows,
    SoftmaxHead,
    base_predictor,
    detection_objective,
    random_predictor,
    sample_regions,
    weights_of,
    with_weights,
)
from fsodcg.solvers import SGD, AbsoluteError, NewtonCG, Objective, Solver


@dataclass
class TFA(Method):
    """TFA on the convex loss, in one solve: the thesis's TFA+CG.

    Args:
        solver: By default the thesis's 100 Newton steps.
        cosine: A cosine classifier, or a plain one with a bias.
        rows: The most rows for each shot.
    """

    solver: Solver = field(default_factory=lambda: NewtonCG.fixed(100))
    cosine: bool = True
    rows: int = 512

    refits_base = needs_base_shots = True

    def choose(self, view: View, box: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        chosen = sample_regions(view, box[None], self.rows, generator)
        return box.new_zeros(0, 4), chosen, box.new_ones(len(chosen))

    def fit(self, support: Support, extractor: Extractor, trace: Trace) -> Head:
        start = combine(base_predictor(extractor), random_predictor(support.classes, support.features, self.cosine))
        return solve(self.solver, detection_objective(LabelledRows.of(support), start), start, trace)


@dataclass
class TwoPhaseTFA(TFA):
    """TFA as published: SGD with an L1 box loss, first on the novel classes alone, then on all.

    Args:
        solver: For the second phase; its `steps` are for each shot of a class.
        first_rate: The learning rate of the first phase.
        first_steps: The first phase's steps, by K; a K that is not listed takes the one below it.
        shorten: Divides the steps of both phases.
    """

    solver: SGD = field(default_factory=lambda: SGD(steps=16_000, rate=0.001))
    first_rate: float = 0.01
    first_steps: dict[int, int] = field(default_factory=lambda: {1: 500, 2: 1500, 10: 2000})
    shorten: float = 1.0

    def fit(self, support: Support, extractor: Extractor, trace: Trace) -> Head:
        base, k = base_predictor(extractor), int(support.owners.sum(0).max())
        columns = [index for index, name in enumerate(support.classes) if name not in base.classes]
        names = tuple(support.classes[index] for index in columns)
        rows = LabelledRows.of(replace(support, relations=support.relations[:, columns]))
        rows = rows[support.owners[:, columns].any(1)[rows.records]]
        steps = self.first_steps[max((key for key in self.first_steps if key <= k), default=min(self.first_steps))]
        first = replace(self.solver, steps=round(steps / self.shorten), rate=self.first_rate)
        novel = random_predictor(names, support.features, self.cosine)
        result = trace.solve(first, detection_objective(rows, novel, AbsoluteError), weights_of(novel))

        blank = random_predictor(support.classes, support.features, self.cosine)
        start = combine(base, combine(with_weights(novel, result.weights), blank))
        second = replace(self.solver, steps=round(k * self.solver.steps / self.shorten))
        return solve(second, detection_objective(LabelledRows.of(support), start, AbsoluteError), start, trace)


def combine(known: Predictor, fresh: Predictor) -> Predictor:
    """`fresh`, with the weights of `known` for background and for the classes that it has."""
    pairs = [(known, name) if name in known.classes else (fresh, name) for name in fresh.classes]
    places = [(source, source.classes.index(name)) for source, name in pairs]
    classifier = torch.stack([*(source.classifier[:, at] for source, at in places), known.classifier[:, -1]], dim=1)
    regressor = torch.cat([source.regressor[:, 4 * at : 4 * at + 4] for source, at in places], dim=1)
    if fresh.cosine:
        classifier = functional.normalize(functional.pad(classifier[:-1], (0, 0, 0, 1)), dim=0)
    return replace(fresh, classifier=classifier, regressor=regressor)


def solve(
    solver: Solver, objective: Objective, start: Predictor, trace: Trace, hierarchical: bool = False
) -> SoftmaxHead:
    def head_of(weights: Tensor) -> SoftmaxHead:
        return SoftmaxHead(start.classes, with_weights(start, weights), hierarchical)

    return head_of(trace.solve(solver, objective, weights_of(start), head_of).weights)
