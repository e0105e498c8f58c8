"""Seconds to come within 1% and 0.1% of the optimal loss, on real features, for our solver and its peers."""

import contextlib
import json
import math

import torch
from common import now, options, shots_file
from solver_peers import PEERS, RIDGE, Problem
from torch.nn import functional

from fsodcg.bank.cache import RegionCache
from fsodcg.bank.scene import stream
from fsodcg.boxes import iou
from fsodcg.data import read_dataset
from fsodcg.extractors import OwlDino
from fsodcg.progress import progress
from fsodcg.solvers import NewtonCG, Objective, Sigmoid, Softmax, Term
from fsodcg.tables import format_table

GAPS = (0.01, 0.001)
PATIENCE = {"thesis Newton-CG": 60}  # times our own time, after which a peer is stopped; else 12


class Stop(Exception):
    pass


def load(file, extractor, blocks, softmax):
    """Every region of every image in `file`, labelled at IoU 0.5, with these of its feature blocks, standardised."""
    dataset = read_dataset(file)
    classes, rows, labels = list(dataset.counts()), [], []
    scenes = stream([sample.image for sample in dataset.samples], extractor, RegionCache())
    for scene, sample in zip(progress(scenes, "extracting", len(dataset.samples)), dataset.samples, strict=True):
        view = scene.view(extractor)
        overlaps = iou(view.regions.boxes.cpu(), torch.tensor(sample.boxes).float())
        overlaps[overlaps.argmax(0), range(len(sample.boxes))] = 1  # scikit-learn refuses a class with no row
        overlap, nearest = overlaps.max(1)
        named = torch.tensor([classes.index(label) for label in sample.labels])
        labels.append(torch.where(overlap >= 0.5, named[nearest], len(classes)))
        rows.append(view.rows[:, blocks].clone())
    features = torch.cat(rows)
    features = functional.pad((features - features.mean(0)) / features.std(0), (0, 1), value=1.0)
    return Problem(features, torch.cat(labels).to(features.device), len(classes) + 1, softmax)


def ours(problem, report, solver=None):
    share = problem.features.new_full((len(problem.labels), 1), 1 / len(problem.labels))
    loss = Softmax(problem.labels, share) if problem.softmax else Sigmoid(problem.targets, share)
    objective = Objective([Term(problem.features, loss, problem.start().shape[1])], RIDGE / 2)
    return (solver or NewtonCG()).minimise(objective, problem.start(), lambda _, weights: report(weights)).weights


def race(solve, problem, optimum, limit, **settings):
    """Seconds to each gap, or infinity. Checking the loss is not timed; `report(None)` restarts the clock."""
    times, spent, resumed = dict.fromkeys(GAPS, math.inf), 0.0, now()

    def report(weights):
        nonlocal spent, resumed
        spent = 0.0 if weights is None else spent + now() - resumed
        loss = math.inf if weights is None else float(problem.loss(weights.detach()))
        for gap in GAPS:
            if loss <= optimum * (1 + gap):
                times[gap] = min(times[gap], spent)
        if spent > limit or math.isnan(loss) or math.isfinite(times[GAPS[-1]]):
            raise Stop
        resumed = now()

    with contextlib.suppress(Stop):
        solve(problem, report, **settings)
    return times


def compare(problem):
    """Each solver's times, a peer's under the best of its settings."""
    exact = NewtonCG(steps=80, cg_steps=40, rows=8000, tolerance=1e-6)
    optimum = float(problem.loss(ours(problem, lambda _: None, exact)))
    own = sorted((race(ours, problem, optimum, math.inf) for _ in range(3)), key=lambda times: times[GAPS[-1]])[1]
    results = {"ours": own}
    for name, (solve, choices) in progress(PEERS.items(), "peers"):
        limit = PATIENCE.get(name, 12) * own[GAPS[-1]]
        tries = [race(solve, problem, optimum, limit, **settings) for settings in choices]
        results[name] = {gap: min(times[gap] for times in tries) for gap in GAPS}
    return results


def main():
    parser = options(__doc__)
    parser.add_argument("--json", action="store_true", help="print only the times to 0.1%% on the largest problem")
    given = parser.parse_args()
    torch.set_flush_denormal(True)  # for all alike; it speeds up the peers
    extractor = OwlDino().to(given.device)
    embedding, inside = list(range(2, 514)), list(range(1282, 1666))
    problems = {
        "coco-mini, softmax": (shots_file(given.data, "coco-mini"), embedding + inside, True),
        "nwpu-vhr10, sigmoids": (shots_file(given.data, "nwpu-vhr10", 1), list(range(2, 2434)), False),
        "uodd, softmax": (given.data / "uodd" / "pool.json", inside, True),
    }
    for name, (file, blocks, softmax) in problems.items():
        problem = load(file, extractor, blocks, softmax)
        results = compare(problem)
        if given.json:
            print(
                json.dumps(
                    {name: t if math.isfinite(t := times[GAPS[-1]]) else None for name, times in results.items()}
                )
            )
            return
        print(f"\n{name}: {len(problem.labels):,} rows, {' × '.join(map(str, problem.start().shape))} weights")
        own = results["ours"][GAPS[-1]]
        rows = [
            {"solver": name, **{f"s to {gap:.1%}": t for gap, t in times.items()}, "× ours": times[GAPS[-1]] / own}
            for name, times in results.items()
        ]
        print(format_table(rows, digits=2), flush=True)


if __name__ == "__main__":
    main()
