"""Fitting the default method's head."""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from fsodcg.bank.records import Support
from fsodcg.bank.scene import View
from fsodcg.extractors import Extractor
from fsodcg.methods.default import confidence, naming, rows
from fsodcg.methods.default.familiarity import fit_prototypes
from fsodcg.methods.default.head import SigmoidHead, blend
from fsodcg.methods.default.prior import Prior, shipped_prior
from fsodcg.methods.default.refinement import fit_moves
from fsodcg.methods.default.scorer import Scorer, linear
from fsodcg.methods.default.targets import Targets
from fsodcg.methods.method import Head, Method, Trace
from fsodcg.solvers import NewtonCG, Solver


@dataclass
class DefaultMethod(Method):
    """The method of `fsodcg teach`.

    Args:
        solver: For each expert's problem.
        meta_learned: Use the shipped prior, where the extractor has one; with false, the hand-set method.
    """

    solver: Solver = field(default_factory=lambda: NewtonCG(tolerance=3e-3))
    meta_learned: bool = True

    tiles = True

    def __post_init__(self) -> None:
        self._prior: Prior | None = None

    def with_prior(self, prior: Prior) -> "DefaultMethod":
        method = replace(self)
        method._prior = prior
        return method

    def describe(self, view: View, boxes: Tensor | None = None) -> Tensor:
        return view.shared(rows.describe) if boxes is None else rows.describe(view, boxes)

    def choose(self, view: View, box: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        shaken = rows.shake(box, view.regions.size, generator.initial_seed())
        return shaken, *rows.sample(view.regions.boxes, box, generator)

    def fit(self, support: Support, extractor: Extractor, trace: Trace) -> Head:
        classes, width = len(support.classes), support.features.shape[2]
        prior = self._prior or (shipped_prior(extractor, width) if self.meta_learned else None)
        prior, blocks = prior or Prior.hand_set(width, extractor.device), extractor.blocks(width - rows.ADDED)
        targets, folds = Targets.of(support), confidence.assign_folds(support)
        scorer = Scorer.of(support, targets, blocks, prior, confidence.used_records(folds))
        text = extractor.score_names(support.features, support.embeddings)
        trust, prototypes = naming.trust(support, targets, text), fit_prototypes(support, blocks)
        *others, last = scorer.experts
        solved = [trace.solve(self.solver, expert.objective, expert.start()).weights for expert in others]

        def head_of(solution: Tensor) -> Head:
            weights = scorer.fold([*solved, solution])
            fits = linear(support.features, weights).unflatten(2, (-1, classes))
            left_out = blend(confidence.left_out(fits, folds), text, trust)
            levels = confidence.levels(support, targets, left_out, trust)
            trace.estimates.update(confidence.estimates(support, targets, left_out - levels))
            usual, moves = fit_moves(support, targets, fits[:, :, 0])
            own = weights[:, :classes].T.contiguous()
            return SigmoidHead(support.classes, own, prototypes, support.embeddings, trust, usual, moves, levels)

        return head_of(trace.solve(self.solver, last.objective, last.start(), head_of).weights)
