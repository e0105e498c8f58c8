"""Meta-testing: teach and score at every K and seed, extracting each image once."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from fsodcg.data import Dataset, write_coco
from fsodcg.evaluation.runs import format_summary, summarise, write_results
from fsodcg.extractors import Extractor
from fsodcg.extractors.registry import from_spec
from fsodcg.meta import Learner
from fsodcg.meta.saving import description, restore
from fsodcg.methods import DefaultMethod, Method
from fsodcg.methods.method import Trace
from fsodcg.progress import progress
from fsodcg.stages.frozen import FrozenStage
from fsodcg.stages.sharding import gathered, shared_map
from fsodcg.storage.model import write_model
from fsodcg.structures import Detections
from fsodcg.trials import Lessons, Trial, on_cpu

_Entry = tuple[dict[str, Any], Lessons]  # one thing to score: a run's model, or a snapshot on the way there


class MetaTesting(FrozenStage):
    """Teaches each K and seed of the data module and writes tables and plots.

    Given a checkpoint of meta-training, it tests that checkpoint's learner in place of `method`.

    Args:
        name: Names the method in tables, and the folder of its runs.
        extractor: The frozen network; by default the checkpoint's, or else OWL-ViT with DINOv2.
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
        self.method, self.teach, self.curves, self.save_models = method, teach, curves, save_models
        self.learner: Learner | None = None
        self.results: list[dict[str, Any]] = []

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        source = self.trainer.ckpt_path or "the checkpoint"
        self.extractor = self.extractor or from_spec(description(checkpoint, source)["extractor"])
        self.learner = restore(checkpoint, source, self.extractor, self.learner)
        self.fit_base |= self.learner.needs_base

    @torch.inference_mode(False)  # gradient-based learners adapt by autograd
    def on_test_start(self) -> None:
        self.folder = Path(self.trainer.log_dir or self.trainer.default_root_dir)
        self.bench = self.make_bench()
        method = self.learner.method() if self.learner else self.method or DefaultMethod()
        runs = [(k, seed) for k in self.data.shots for seed in self.data.seeds]
        trials = self.bench.prepare([self._support(*run, method) for run in runs], method)

        def fit(own: Sequence[int]) -> list[list[_Entry]]:
            return [
                self._fit(*runs[at], trials[at], method, Trace(self.curves and at == 0))
                for at in progress(own, "fitting")
            ]

        self._entries = [entry for entries in shared_map(fit, range(len(runs))) for entry in entries]
        self._found: list[tuple[int, list[Detections]]] = []

    def test_step(self, batch: list[int], batch_idx: int) -> None:
        samples = [self.data.test.samples[index] for index in batch]
        self._found += zip(batch, self.bench.detect(samples, [lessons for _, lessons in self._entries]), strict=True)

    def on_test_epoch_end(self) -> None:
        pairs = sorted(gathered(self._found), key=lambda pair: pair[0])
        samples, found = [self.data.test.samples[index] for index, _ in pairs], [each for _, each in pairs]
        scores = self.bench.score(samples, found, self.data.base_classes, self.data.novel_classes)
        rows = [row | figures for (row, _), figures in zip(self._entries, scores, strict=True)]
        self.results = [row for row in rows if "step" not in row]
        if self.trainer.is_global_zero:
            root = Path(self.trainer.default_root_dir)
            write_results(self.results, [row for row in rows if "step" in row], self.folder, root)
            table = format_summary(summarise(self.results))
            self.print(f"\n{table}\nWritten to {self.folder}, and added to {root / 'results.csv'}")

    def _support(self, k: int, seed: int, method: Method) -> Dataset:
        if not self.teach:
            return Dataset([], {})
        support = self.data.support(k, seed, with_base=method.needs_base_shots)
        if self.trainer.is_global_zero:
            for problem in support.problems:
                self.print(f"K={k}, seed {seed}: {problem}")
            if self.data.shot_files is None:
                write_coco(support, self.folder / "shots" / f"{k}shot_seed{seed}.json")
        return support

    def _fit(self, k: int, seed: int, trial: Trial, method: Method, trace: Trace) -> list[_Entry]:
        model = self.bench.teach(trial, method, self.data.novel_classes, trace)
        if self.save_models:
            write_model(model, self.folder / "models" / f"{k}shot_seed{seed}.safetensors")
        key = {"data": self.data.name, "method": self.name, "shots": k, "seed": seed}
        times = {"T_prime": trial.seconds, "t": trace.seconds / max(trace.steps, 1), "n": trace.steps}
        steps = [
            (
                key | {"step": snapshot.step, "seconds": snapshot.seconds, "loss": snapshot.loss},
                on_cpu((replace(model.lessons[0], head=snapshot.head),)),
            )
            for snapshot in trace.snapshots
        ]
        return [(key | times | {"T": trace.seconds}, on_cpu(model.lessons)), *steps]
