"""Episodes a second of the thesis's learner, beside the same Newton-CG steps taken by double backward.

An episode is drawing, the inner loop, the query loss, the backward pass and the outer step. Rows are generated.
"""

import statistics
from dataclasses import dataclass

import torch
from clocks import clock_for
from common import options
from generated import generated_bank
from torch.nn import functional

from fsodcg.bank.episodes import EpisodePlan, Episodes
from fsodcg.data.synthetic import generate_scenes, shape_names
from fsodcg.meta import ThesisLearner
from fsodcg.methods.softmax import LabelledRows, random_predictor
from fsodcg.solvers import Result, Solver, Status, conjugate_gradient
from fsodcg.tables import format_table


@dataclass
class DoubleBackward(Solver):
    """With `rows`, the box layer runs on all of them, as in Faster R-CNN's predictor; otherwise on foreground alone."""

    steps: int
    rows: LabelledRows | None

    def minimise(self, objective, start, observe=None):
        classify, regress = objective.terms
        objects = classify.loss.targets < classify.outputs - 1
        own = regress.loss.weights > 0
        inputs = regress.features if self.rows is None else functional.pad(self.rows.features, (0, 1), value=1.0)

        def loss(weights):
            classifier, regressor = objective.split(weights)
            deltas = inputs @ regressor if self.rows is None else (inputs @ regressor)[objects]
            return (
                functional.cross_entropy(classify.features @ classifier, classify.loss.targets)
                + (deltas - regress.loss.targets)[own].square().sum() / len(objects)
                + (objective.ridge * (weights - objective.centre).square()).sum()
            )

        def step(weights):
            (gradient,) = torch.autograd.grad(loss(weights), weights, create_graph=True)
            return conjugate_gradient(
                lambda vector: torch.autograd.grad(gradient, weights, vector, create_graph=True)[0], -gradient, 2
            )

        weights = objective.project(start)
        for _ in range(self.steps):
            weights = objective.project(weights + step(weights))
        return Result(weights, Status.OUT_OF_STEPS, self.steps, 2 * self.steps)


class ByAutograd(ThesisLearner):
    def __init__(self, all_rows):
        super().__init__()
        self.all_rows = all_rows

    def adapt(self, support, *rest):
        self.labelled = LabelledRows.of(support) if self.all_rows else None
        return super().adapt(support, *rest)

    def solver(self, steps):
        return DoubleBackward(steps, self.labelled)


def main():
    parser = options(__doc__)
    for name, default in {"classes": 60, "rows": 512, "width": 1024, "repeats": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    clock = clock_for(given.device)
    names, samples = shape_names(given.classes), generate_scenes(8 * given.classes, given.classes).samples
    bank = generated_bank(samples, names, given.rows, given.width, 10**10, given.device, shots=6)
    base = random_predictor(tuple(names), torch.zeros(given.width, device=given.device), cosine=False)
    episodes, table = Episodes(bank, EpisodePlan(), 0, base), []
    learners = {
        "closed-form products": ThesisLearner(),
        "double backward, box layer on foreground rows": ByAutograd(all_rows=False),
        "double backward, box layer on all rows": ByAutograd(all_rows=True),
    }
    for name, learner in learners.items():
        torch.manual_seed(0)
        learner.build(None, given.width)
        optimiser, times, losses = learner.to(given.device).optimiser(), [], []
        for index in range(given.repeats + 1):
            started = clock()
            optimiser.zero_grad()
            loss = learner.loss(episodes[index])
            loss.backward()
            optimiser.step()
            times.append(clock() - started)
            losses.append(loss.item())
        table.append({"inner loop": name, "episodes/s": 1 / statistics.median(times[1:]), "second loss": losses[1]})
    print(format_table([row | {"ours is, ×": table[0]["episodes/s"] / row["episodes/s"]} for row in table], digits=3))


if __name__ == "__main__":
    main()
