"""Meta-testing: teach and score at every K and seed, extracting each image once."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from fsodcg import learning
from fsodcg.bank.memory import Memory
from fsodcg.bank.scene import stream
from fsodcg.bank.shots import Shot
from fsodcg.data import Dataset, write_coco
from fsodcg.detector import FewShotDetector
from fsodcg.evaluation import score_detections
from fsodcg.evaluation.runs import figures, format_summary, merge_results, plot_curves, plot_shots, summarise
from fsodcg.extractors import Extractor
from fsodcg.methods import DefaultMethod, Method
from fsodcg.methods.lessons import Lesson
from fsodcg.methods.method import Trace
from fsodcg.methods.teaching import choose_tiles, record_shots, shots_of
from fsodcg.packing import moved
from fsodcg.progress import progress
from fsodcg.stages.frozen import FrozenStage
from fsodcg.stages.sharding import gathered, share, shared_map
from fsodcg.storage.model import Model, write_model
from fsodcg.structures import Detections
from fsodcg.tables import write_csv


@dataclass(eq=False)
class _Run:
    k: int
    seed: int
    support: Dataset
    shots: list[list[Shot]]  # of each support image
    tiles: dict[str, int]


@dataclass(eq=False)
class _Entry:
    """One thing to score: a run's fitted lessons, or a snapshot on the way there."""

    row: dict[str, Any]
    lessons: tuple[Lesson, ...]


class MetaTesting(FrozenStage):
    """Teaches each K and seed of the data module and writes tables and plots.

    Args:
        name: Names the method in tables, and the folder of its runs.
        extractor: The frozen network; by default OWL-ViT with DINOv2.
        method: How classes are fitted; by default as `fsodcg teach` does.
        fit_base: If the extractor has no softmax head, first fit one on the pool's base classes, as base detector.
        cache: Whether to keep regions on disk for later runs.
        teach: With false, score the untouched detector.
        curves: Also score the solver's steps, for the first K and seed.
        save_models: Save each fitted head as a model that `fsodcg detect` runs.
    """

    def __init__(
        self,
        name: str = "default",
        extractor: Extractor | None = None,
        method: Method | None = None,
        fit_base: bool = False,
        cache: bool = True,
        teach: bool = True,
        curves: bool = True,
        save_models: bool = False,
    ) -> None:
        super().__init__(name, extractor, fit_base, cache)
        self.method, self.teach, self.curves, self.save_models = method or DefaultMethod(), teach, curves, save_models
        self.results: list[dict[str, Any]] = []

    def on_test_start(self) -> None:
        self.folder = Path(self.trainer.log_dir or self.trainer.default_root_dir)
        self.model = Model(*[self.prepare_extractor()] * 2)
        runs = [self._plan(k, seed) for k in self.data.shots for seed in self.data.seeds]
        records, seconds = self._record(runs)

        def fit(own: Sequence[_Run]) -> list[list[_Entry]]:
            return [
                self._fit(run, records, seconds, self.curves and run is runs[0]) for run in progress(own, "fitting")
            ]

        self._entries = [entry for entries in shared_map(fit, runs) for entry in entries]
        self._detectors = [
            FewShotDetector.of(
                replace(self.model, lessons=tuple(moved(part, self.device) for part in entry.lessons)), self.method
            )
            for entry in self._entries
        ]
        self._found: list[tuple[int, list[Detections]]] = []

    def test_step(self, batch: list[int], batch_idx: int) -> None:
        images = [self.data.test.samples[index].image for index in batch]
        for index, scene in zip(batch, stream(images, self.model.extractor, self.cache), strict=True):
            self._found.append((index, [each.scored(each.detect(scene, threshold=0)) for each in self._detectors]))

    def on_test_epoch_end(self) -> None:
        pairs = sorted(gathered(self._found), key=lambda pair: pair[0])
        samples = [self.data.test.samples[index] for index, _ in pairs]

        def score(own: Sequence[int]) -> list[dict[str, float]]:
            scores = (
                score_detections(samples, [found[entry] for _, found in pairs]) for entry in progress(own, "scoring")
            )
            return [figures(each, self.data.base_classes, self.data.novel_classes) for each in scores]

        rows = [e.row | f for e, f in zip(self._entries, shared_map(score, range(len(self._entries))), strict=True)]
        self.results = [row for row in rows if "step" not in row]
        if self.trainer.is_global_zero:
            self._write([row for row in rows if "step" in row])

    def _plan(self, k: int, seed: int) -> _Run:
        if not self.teach:
            return _Run(k, seed, Dataset([], {}), [], {})
        support = self.data.support(k, seed, with_base=self.method.needs_base_shots)
        shots = [shots_of(sample) for sample in support.samples]
        tiles = choose_tiles(shot for group in shots for shot in group)
        if self.trainer.is_global_zero:
            for problem in support.problems:
                self.print(f"K={k}, seed {seed}: {problem}")
            if self.data.shot_files is None:
                write_coco(support, self.folder / "shots" / f"{k}shot_seed{seed}.json")
        return _Run(k, seed, support, shots, tiles if self.method.tiles else dict.fromkeys(tiles, 0))

    def _record(self, runs: Sequence[_Run]) -> tuple[dict[tuple[Shot, int], Any], dict[str, float]]:
        """Each shot's record at each tile size that a run needs, and the seconds that each image took."""
        images, wanted = {}, defaultdict(lambda: defaultdict(set))  # type: ignore[var-annotated]
        for run in runs:
            for sample, shots in zip(run.support.samples, run.shots, strict=True):
                for shot in shots:
                    images[shot.image] = sample.image
                    wanted[shot.image][run.tiles[shot.label]].add(shot)
        own, extractor, records, seconds = share(list(images)), self.model.extractor, [], []
        scenes = stream((images[digest] for digest in own), extractor, self.cache)
        for digest, scene in zip(own, progress(scenes, "extracting shots", len(own)), strict=True):
            for tile, shots in wanted[digest].items():
                made = record_shots(scene, shots, {shot.label: tile for shot in shots}, self.method, extractor)
                records += [((shot, tile), record) for shot, record in made.items()]
            seconds.append((digest, scene.seconds))
        return dict(gathered(records)), dict(gathered(seconds))

    def _fit(self, run: _Run, records: dict[Any, Any], seconds: dict[str, float], curves: bool) -> list[_Entry]:
        memory = Memory({shot: records[shot, run.tiles[shot.label]] for shots in run.shots for shot in shots})
        taught = {
            name: tile for name, tile in run.tiles.items() if self.method.refits_base or name in self.data.novel_classes
        }
        trace = Trace(curves and len(set(taught.values())) == 1)
        model = learning.fit(replace(self.model, memory=memory), taught, self.method, trace)
        if self.save_models:
            write_model(model, self.folder / "models" / f"{run.k}shot_seed{run.seed}.safetensors")
        key = {"data": self.data.name, "method": self.name, "shots": run.k, "seed": run.seed}
        times = {
            "T_prime": math.fsum(seconds[image] for image in {shot.image for shot in memory.records}),
            "t": trace.seconds / max(trace.steps, 1),
            "n": trace.steps,
            "T": trace.seconds,
        }
        cpu = torch.device("cpu")
        steps = [
            _Entry(
                key | {"step": snapshot.step, "seconds": snapshot.seconds, "loss": snapshot.loss},
                (moved(replace(model.lessons[0], head=snapshot.head), cpu),),
            )
            for snapshot in trace.snapshots
        ]
        return [_Entry(key | times, tuple(moved(lesson, cpu) for lesson in model.lessons)), *steps]

    def _write(self, curve: list[dict[str, Any]]) -> None:
        summary = summarise(self.results)
        write_csv(self.results, self.folder / "results.csv")
        write_csv(summary, self.folder / "summary.csv")
        plot_shots(summary, self.folder / "ap_by_shots.png")
        if curve:
            write_csv(curve, self.folder / "curves.csv")
            plot_curves({self.name: curve}, self.folder)
        root = Path(self.trainer.default_root_dir)
        plot_shots(summarise(merge_results(self.results, root / "results.csv")), root / "ap_by_shots.png")
        self.print(f"\n{format_summary(summary)}\nWritten to {self.folder}, and added to {root / 'results.csv'}")
