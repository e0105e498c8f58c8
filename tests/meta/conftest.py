from dataclasses import fields, is_dataclass, replace

import pytest
import torch
from pytorch_lightning import Trainer

from fsodcg.bank.episodes import EpisodePlan
from fsodcg.extractors import ColourBlobs
from fsodcg.meta import ThesisLearner
from fsodcg.stages import FewShotDataModule, MetaTraining


def doubled(value):
    if is_dataclass(value):
        return replace(value, **{field.name: doubled(getattr(value, field.name)) for field in fields(value)})
    return value.double() if torch.is_tensor(value) and value.is_floating_point() else value


def fitted(learner, folder, shots=1):
    """A stage after two episodes, and its checkpoint."""
    stage = MetaTraining(learner, "tiny", ColourBlobs(), EpisodePlan(2, shots, ways=3), held_out=0, cache=False)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(accelerator="cpu", max_epochs=1, enable_checkpointing=False, **quiet)
    trainer.fit(stage, FewShotDataModule(generated=24))
    trainer.save_checkpoint(folder / "last.ckpt", weights_only=False)
    return stage, folder / "last.ckpt"


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    return fitted(ThesisLearner(damping=10), tmp_path_factory.mktemp("run"))


@pytest.fixture
def episode(trained):
    """Two pseudo-base classes and one pseudo-novel, in float64."""
    return doubled(trained[0].episodes[0])
