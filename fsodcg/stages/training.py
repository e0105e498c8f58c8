"""Meta-training: a learner improves on episodes of base classes, and is validated on classes it never saw."""

import os
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from fsodcg.bank.device import fill_bank
from fsodcg.bank.episodes import Episode, EpisodePlan, Episodes, listed, only_classes
from fsodcg.data import sample_shots
from fsodcg.errors import InputError
from fsodcg.extractors import Extractor
from fsodcg.extractors.fitted_base import FittedBase
from fsodcg.meta import Learner
from fsodcg.meta.held_out import hold_out
from fsodcg.meta.saving import KEY, describe
from fsodcg.methods import Method
from fsodcg.methods.softmax import base_predictor
from fsodcg.stages.testing import MetaTesting


class MetaTraining(MetaTesting):
    """Trains a learner on the data module's base classes. Under `fsodcg test` it meta-tests a checkpoint.

    Args:
        learner: What is learned.
        name: Names the method in tables, and the folder of its runs.
        extractor: The frozen network; by default OWL-ViT with DINOv2.
        episodes: What episodes look like. Validation takes the same values of K.
        bank_gb: The most gigabytes that the bank takes on each device.
        bank_shots: The most records of each class in the bank; null for as many as fit.
        held_out: The base classes kept for validation: a count, a share or names. With 0 there is no validation.
        held_out_images: The most images kept for validation.
        validation_seeds: How many sets of shots validation averages over, at each K.
        fit_base: If the extractor has no softmax head, first fit one. A learner that needs one does so anyway.
        cache: Whether to keep regions on disk for later runs.
        curves: At meta-testing, also score the solver's steps, for the first K and seed.
        save_models: At meta-testing, save each fitted head as a model that `fsodcg detect` runs.
    """

    monitor = "nAP"
    learner: Learner
    _baseline: dict[str, float]

    def __init__(
        self,
        learner: Learner,
        name: str = "meta",
        extractor: Extractor | None = None,
        episodes: EpisodePlan = EpisodePlan(),  # noqa: B008  (frozen; the parser reads defaults from it)
        bank_gb: float = 4.0,
        bank_shots: int | None = None,
        held_out: int | float | list[str] = 0.1,
        held_out_images: int = 200,
        validation_seeds: int = 2,
        fit_base: bool = False,
        cache: bool = True,
        curves: bool = True,
        save_models: bool = False,
    ) -> None:
        super().__init__(name, extractor, None, fit_base or learner.needs_base, cache, True, curves, save_models)
        self.learner, self.plan, self.bank_gb, self.bank_shots = learner, episodes, bank_gb, bank_shots
        self.held_out, self.held_out_images, self.validation_seeds = held_out, held_out_images, validation_seeds
        self.drawn = 0  # episodes trained on so far, by all processes

    def setup(self, stage: str) -> None:
        if stage == "test":
            return
        self.split = split = hold_out(self.data.base_pool, self.held_out, self.held_out_images)
        self.bench = self.make_bench()
        extractor, predictor = self.bench.extractor, None
        if self.learner.needs_base:  # validation's classes must be new to the base detector too
            predictor = only_classes(base_predictor(extractor), split.trained)
            self.bench = replace(self.bench, extractor=FittedBase(extractor, predictor))
        record, limit = partial(self.bench.record, method=self.learner.recorder()), int(self.bank_gb * 1e9)
        names = extractor.embed_names(split.trained)
        self.bank = fill_bank(split.training, split.trained, names, record, limit, self.bank_shots)
        seed = int(os.environ.get("PL_GLOBAL_SEED", 0))
        self.data.episodes = self.episodes = Episodes(self.bank, self.plan, seed, predictor)
        self._described = describe(self.learner, extractor, self.bank.records.codes.shape[2])
        if not self.learner.state_dict():
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed)
                self.learner.build(extractor, self._described["width"])
                self.learner.survey(self.bank)
        self._prepare_validation()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return self.learner.optimiser()

    def on_train_start(self) -> None:
        self.episodes.first = self.drawn  # a run that resumes within an epoch does not start that epoch again
        size = f"{len(self.bank.records):,} records of {len(self.bank.classes)} classes"
        held = ", ".join(self.split.classes) or "nothing"
        self.print(f"The bank holds {size} in {self.bank.nbytes / 1e6:,.1f} MB. Held out: {held}")

    def on_train_epoch_start(self) -> None:
        self.episodes.first = self.drawn

    def training_step(self, episode: Episode, batch_idx: int) -> Tensor:
        self.drawn += self.trainer.world_size
        loss = self.learner.loss(episode)
        self.log("loss", loss, prog_bar=True, on_step=False, on_epoch=True, batch_size=1, sync_dist=True)
        return loss

    def on_train_epoch_end(self) -> None:
        if not all(parameter.isfinite().all() for parameter in self.parameters()):
            raise InputError("meta-training diverged; lower the learner's rate, or set --trainer.gradient_clip_val 1")

    @torch.inference_mode(False)  # gradient-based learners adapt by autograd
    def validation_step(self, batch: Any, batch_idx: int) -> None:
        if self.split.classes:
            self._baseline = self._baseline or self._validate(self.learner.baseline(), "baseline_nAP")
            figures = self._validate(self.learner.method(), "nAP") | self._baseline
            for name, value in figures.items():  # equal on all ranks; syncing only spares the user Lightning's warning
                self.log(name, value, prog_bar=name.endswith("nAP"), batch_size=1, sync_dist=True)

    def on_test_start(self) -> None:
        if not self.learner.state_dict():
            raise InputError("this learner has not been trained; run `fsodcg fit`, then give --ckpt_path")
        super().on_test_start()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = self._described | {"run": self.name, "data": self.data.settings, "drawn": self.drawn}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        self.drawn = checkpoint[KEY].get("drawn", 0)

    def _prepare_validation(self) -> None:
        split, method = self.split, self.learner.baseline()
        wanted = [*split.trained, *split.classes] if method.needs_base_shots else split.classes
        shots = sorted(set(listed(self.plan.shots))) if split.classes else []
        self._runs = [(k, seed) for k in shots for seed in range(max(self.validation_seeds, 1))]
        self._trials = self.bench.prepare([sample_shots(split.pool, *run, wanted) for run in self._runs], method)
        self._baseline = {}

    def _validate(self, method: Method, name: str) -> dict[str, float]:
        """nAP on the held-out classes and images: its mean under `name`, and at each K."""
        figures = self.bench.novel_precision(self._trials, method, self.split.scored, self.split.classes)
        pairs = list(zip(self._runs, figures, strict=True))
        by_shots = {k: fmean(value for (shots, _), value in pairs if shots == k) for k, _ in self._runs}
        return {name: fmean(figures)} | {f"{name}_{k}shot": value for k, value in by_shots.items()}
