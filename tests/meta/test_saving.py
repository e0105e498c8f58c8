"""Learners in checkpoints."""

import pytest
import torch

from fsodcg.errors import InputError
from fsodcg.extractors import ColourBlobs, Extractor
from fsodcg.meta import MetaDet, ThesisLearner, load_learner
from fsodcg.meta.saving import KEY, restore


class Other(Extractor):
    def extract(self, image):
        raise NotImplementedError


def test_a_learner_comes_back_with_its_settings_and_weights(trained):
    stage, file = trained
    learner = load_learner(file, ColourBlobs(["green", "blue"]))
    assert learner.settings() == stage.learner.settings() != ThesisLearner().settings()
    torch.testing.assert_close(learner.state_dict(), stage.learner.state_dict(), rtol=0, atol=0)


def test_another_extractor_is_refused_by_name_but_not_another_precision(trained, monkeypatch):
    with pytest.raises(InputError, match=r"for the extractor colour-blobs, not .*Other"):
        load_learner(trained[1], Other())
    monkeypatch.setattr(ColourBlobs, "identity", lambda self: {"precision": "int8"})
    load_learner(trained[1], ColourBlobs())
    monkeypatch.setattr(ColourBlobs, "identity", lambda self: {"side": 64})
    with pytest.raises(InputError, match="not colour-blobs with side 64"):
        load_learner(trained[1], ColourBlobs())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2}, "newer fsodcg"),
        ({"learner": {"name": "fsodcg.meta.ThesisLearner", "settings": {}}}, "never makes fsodcg import"),
        ({"learner": {"name": "thesis", "settings": {"generator": False}}}, "do not fit"),
        ({"learner": {"name": "thesis", "settings": {"unknown": 1}}}, "do not fit"),
        (None, "no checkpoint of meta-training"),
    ],
)
def test_a_wrong_checkpoint_is_refused(trained, tmp_path, change, message):
    content = torch.load(trained[1], weights_only=True)
    torch.save(content | {KEY: change and content[KEY] | change}, tmp_path / "wrong.ckpt")
    with pytest.raises(InputError, match=message):
        load_learner(tmp_path / "wrong.ckpt", ColourBlobs())


def test_a_configured_learner_keeps_its_settings(trained):
    content = torch.load(trained[1], weights_only=True)
    assert restore(content, "file", ColourBlobs(), ThesisLearner(steps=7)).steps == 7
    with pytest.raises(InputError, match="holds the learner thesis, not metadet"):
        restore(content, "file", ColourBlobs(), MetaDet())
