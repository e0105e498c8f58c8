"""Six-task AP against teaching time, for fsodcg and its peers, on the same shots."""

import statistics
from functools import partial
from pathlib import Path

import peer_detectors
from common import TASKS, now, options, seconds, shots_file
from matplotlib.figure import Figure

from fsodcg import FewShotDetector
from fsodcg.bank.cache import RegionCache
from fsodcg.bank.scene import Scene
from fsodcg.data import load_image, read_dataset
from fsodcg.evaluation import score_detections
from fsodcg.extractors import OwlDino
from fsodcg.tables import format_table

PEERS = {
    "text alone": peer_detectors.text_alone,
    "mean embedding": peer_detectors.mean_embedding,
    "image-guided OWL-ViT": peer_detectors.image_guided,
    "fine-tuned OWL-ViT heads": peer_detectors.fine_tune,
}


def contest(given, task, k, seed, extractor):
    """Yield each contestant's name, AP and teaching time. Times count the pass over each support image."""
    shots, test = read_dataset(shots_file(given.data, task, k, seed)), read_dataset(given.data / task / "test.json")
    views, test_views = (
        [Scene(s.image, RegionCache()).view(extractor) for s in part.samples] for part in (shots, test)
    )
    passes = len(views) * seconds(partial(extractor.extract, load_image(shots.samples[0].image)), 3)
    detector = FewShotDetector(extractor, device=given.device)
    ours = passes + seconds(partial(detector.teach, shots))
    yield "fsodcg", detector.evaluate(test).metrics["novel"]["AP"], ours
    for name in given.peers:
        peer = PEERS[name]
        used = passes if peer in (peer_detectors.mean_embedding, peer_detectors.fine_tune) else 0
        budget = {"budget": 10 * ours - used} if peer is peer_detectors.fine_tune else {}
        started = now()
        detect = peer(shots, views, extractor, **budget)
        time = used + now() - started
        yield (
            name,
            score_detections(test.samples, [detect(view) for view in test_views]).summary(shots.counts())["AP"],
            time,
        )


def draw(rows, path, k):
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        point = row["seconds"], row["mean AP"]
        axes.scatter(*point, s=60, color="tab:red" if row["method"] == "fsodcg" else "tab:grey")
        axes.annotate(row["method"], point, (0, 7), textcoords="offset points", ha="center", fontsize=9)
    axes.set(xscale="log", xlabel="teaching time, seconds", ylabel=f"six-task AP at {k} shots")
    axes.margins(0.2)
    axes.set_ylim(bottom=0)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=110)


def main():
    parser = options(__doc__)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--shots", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--plot", type=Path)
    given, results = parser.parse_args(), {}
    extractor = OwlDino().to(given.device)
    for task in given.tasks:
        for seed in range(given.seeds):
            for name, precision, time in contest(given, task, given.shots, seed, extractor):
                results.setdefault(name, []).append((task, precision, time))
    rows = [
        {"method": name}
        | {task: statistics.mean(precision for of, precision, _ in runs if of == task) for task in given.tasks}
        | {"mean AP": statistics.mean(run[1] for run in runs), "seconds": statistics.mean(run[2] for run in runs)}
        for name, runs in results.items()
    ]
    print(format_table(rows))
    if given.plot:
        draw(rows, given.plot, given.shots)


if __name__ == "__main__":
    main()
