"""Checkpoints that survive a crash, and that can be opened without running code."""

import math
import os
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint as CheckpointCallback
from pytorch_lightning.plugins.io import TorchCheckpointIO

from fsodcg.extractors.checkpoints import Checkpoint
from fsodcg.files import replacing


class SafeCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with replacing(Path(path)) as scratch, scratch.open("wb") as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        return Checkpoint.open(path).content


class KeepCheckpoints(CheckpointCallback):
    """Writes `last.ckpt` after each epoch, and `best.ckpt` when the stage's `monitor` metric is the highest yet.

    They go in the run's own folder. The folder above it gets links, so that later stages have a fixed path to read.
    """

    def __init__(self) -> None:
        self.best = -math.inf

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        score = trainer.callback_metrics.get(getattr(pl_module, "monitor", ""))
        if score is not None and float(score) > self.best:
            self.best = float(score)
            _save(trainer, "best.ckpt")
        _save(trainer, "last.ckpt")

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best = state_dict["best"]


def _save(trainer: Trainer, name: str) -> None:
    folder = Path(trainer.log_dir or trainer.default_root_dir)
    trainer.save_checkpoint(folder / name, weights_only=False)  # with the optimiser, for resuming
    if trainer.is_global_zero and folder.name.startswith("version_"):
        with replacing(folder.parent / name) as scratch:
            os.link(folder / name, scratch)
