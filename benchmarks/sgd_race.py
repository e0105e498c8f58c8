"""How much sooner Newton-CG reaches the loss that TFA's SGD ends with, on voc-mini.

All solvers get the same convex loss and the same start. SGD takes TFA's second phase: 16,000 steps for each shot.
"""

import math

import torch
from clocks import clock_for
from common import options
from voc_mini import voc_mini

from fsodcg.methods import TFA, TwoPhaseTFA
from fsodcg.methods.softmax import LabelledRows, detection_objective, random_predictor, weights_of
from fsodcg.methods.tfa import combine
from fsodcg.solvers import SGD, NewtonCG
from fsodcg.tables import format_table


class Reached(Exception):
    pass


def steps_to(solver, objective, start, target):
    def check(step, weights):
        if objective(weights) <= target:
            raise Reached(step)

    try:
        solver.minimise(objective, start, check)
    except Reached as reached:
        return reached.args[0]
    return None


@torch.no_grad()
def main():
    parser = options(__doc__)
    parser.add_argument("--shots", type=int, nargs="+", default=[1, 5, 10])
    parser.add_argument("--heads", nargs="+", choices=["cosine", "plain"], default=["cosine", "plain"])
    given = parser.parse_args()
    clock = clock_for(given.device)
    data, bench = voc_mini(given.device)
    trials = bench.prepare([data.support(k, 0, with_base=True) for k in given.shots], TFA())
    solvers = {"thesis": NewtonCG.fixed, "tuned": lambda steps: NewtonCG(steps, tolerance=0)}

    def timed(solver, objective, start):
        started = clock()
        weights = solver.minimise(objective, start).weights
        return clock() - started, float(objective(weights))

    table = []
    for k, trial in zip(given.shots, trials, strict=True):
        support = trial.memory.support(sorted(trial.tiles), {}, bench.extractor)
        for head in given.heads:
            like = combine(
                bench.extractor.predictor, random_predictor(support.classes, support.features, head == "cosine")
            )
            problem = detection_objective(LabelledRows.of(support), like), weights_of(like)
            slow, target = timed(SGD(k * TwoPhaseTFA().solver.steps), *problem)
            row = {"shots": k, "head": head, "SGD's loss": target, "SGD, s": slow}
            for name, make in solvers.items():
                steps = steps_to(make(1000), *problem, target)
                fast = math.nan if steps is None else sorted(timed(make(steps), *problem)[0] for _ in range(3))[1]
                row |= {f"{name}, steps": steps, f"{name}, s": fast, f"{name}, × sooner": slow / fast}
            table.append(row)
    print(format_table(table, digits=3))


if __name__ == "__main__":
    main()
