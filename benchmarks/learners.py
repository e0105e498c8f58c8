"""Meta-train each learner on voc-mini's Faster R-CNN, and test all on the same shots; and the thesis's Figure 5.1."""

from pathlib import Path

from clocks import clock_for
from common import options
from voc_mini import CONFIGS, voc_mini

from fsodcg import cli
from fsodcg.evaluation.runs import plot_curves, summarise
from fsodcg.meta import load_learner
from fsodcg.methods import TFA
from fsodcg.methods.lessons import Lesson
from fsodcg.methods.method import Trace
from fsodcg.solvers import NewtonCG
from fsodcg.tables import format_table, write_csv

FOLDER = Path("lightning_logs/voc_mini/learners")
FIGURE_STEPS = 200
SWITCHES = {"generator_only": "--model.learner.regulariser=false", "lambda_only": "--model.learner.generator=false"}


def trained(extractor, config, name, *changes):
    """The learner's best checkpoint; it is trained first, unless a finished run left one."""
    finished = FOLDER / name / "finished"
    if not finished.exists():
        files = (f"thesis/{config}.yaml", "voc_mini/data.yaml", "voc_mini/learners.yaml")
        words = [f"--config={CONFIGS / file}" for file in files]
        place = [f"--trainer.default_root_dir={FOLDER}", f"--trainer.accelerator={extractor.device.type}"]
        if cli.main(["fit", *words, f"--model.name={name}", *place, "--trainer.devices=1", *changes]):
            raise SystemExit(1)
        finished.touch()
    return load_learner(FOLDER / name / "best.ckpt", extractor)


def main():
    parser = options(__doc__)
    parser.add_argument("learners", nargs="*", default=["tfa_cg_meta", "metadet", "maml", "meta_sgd"])
    given = parser.parse_args()
    clock = clock_for(given.device)
    data, bench = voc_mini(given.device)
    learners = {name: trained(bench.extractor, name, name) for name in given.learners}
    runs = [(k, seed) for k in data.shots for seed in data.seeds]
    trials = bench.prepare([data.support(*run, with_base=True) for run in runs], TFA())

    entries = []
    for name, learner in learners.items():
        for label, method in ((name, learner.method()), (f"{name}, not meta-trained", learner.baseline())):
            for (k, seed), trial in zip(runs, trials, strict=True):
                started = clock()
                model = bench.teach(trial, method, data.novel_classes, Trace())
                row = {"data": data.name, "method": label, "shots": k, "seed": seed, "adapt": clock() - started}
                entries.append((row, model.lessons))

    figure = {"neither": TFA(NewtonCG.fixed(FIGURE_STEPS))}
    for name, changes in {**{name: [switch] for name, switch in SWITCHES.items()}, "tfa_cg_meta": []}.items():
        learner = trained(bench.extractor, "tfa_cg_meta", name, *changes)
        learner.steps = FIGURE_STEPS
        figure[name] = learner.method()
    for name, method in figure.items():
        bench.teach(trials[0], method, data.novel_classes, trace := Trace(curves=True))
        for shot in trace.snapshots:
            row = {"method": name, "step": shot.step, "seconds": shot.seconds, "loss": shot.loss}
            entries.append((row, (Lesson(shot.head, shot.head.classes),)))

    found = bench.detect(data.test.samples, [lessons for _, lessons in entries])
    scores = bench.score(data.test.samples, found, data.base_classes, data.novel_classes)
    rows = [row | figures for (row, _), figures in zip(entries, scores, strict=True)]
    results, curves = ([row for row in rows if ("step" in row) == wanted] for wanted in (False, True))
    write_csv(results, FOLDER / "results.csv")
    write_csv(curves, FOLDER / "curves.csv")
    plot_curves({name: [row for row in curves if row["method"] == name] for name in figure}, FOLDER)
    columns = ("method", "shots", "bAP", "nAP", "nAP_ci", "nAP50", "adapt")
    print(format_table([{key: line[key] for key in columns} for line in summarise(results)], digits=2))
    print(f"Figure 5.1 is {FOLDER / 'ap_by_step.png'}")


if __name__ == "__main__":
    main()
