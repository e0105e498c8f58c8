"""Files that release 0.1.0 saved. They are never made again: a later format needs a migration that opens these."""

import json
from pathlib import Path

import pytest
import torch
from PIL import Image

from fsodcg import FewShotDetector
from fsodcg.extractors import ColourBlobs, FasterRCNN
from fsodcg.meta import load_learner

FOLDER = Path(__file__).parent / "released" / "0.1.0"
EXPECTED = json.loads((FOLDER / "expected.json").read_text(encoding="utf-8"))
SCENE = Image.open(FOLDER / "scene.png")


def assert_found(found, file):
    """`expected.json` holds, for each file, what it must detect, down to a score of 0.5."""
    expected = EXPECTED[file]
    assert len(found) == len(expected) > 0
    for wanted in expected:
        row = (
            (found.boxes - torch.tensor(wanted["box"])).abs().sum(1).add(~found.named([wanted["label"]]) * 99).argmin()
        )
        got = found.to_list()[row]
        assert got["box"] == pytest.approx(wanted["box"], abs=0.5)
        assert got["score"] == pytest.approx(wanted["score"], abs=0.01)
        assert all(got[key] == wanted[key] for key in ("label", "novel", "superseded"))
        assert [child["label"] for child in got.get("children", [])] == [c["label"] for c in wanted.get("children", [])]


def test_a_model_of_the_default_extractor(coins):
    detector = FewShotDetector.load(FOLDER / "coins.safetensors", precision="float32", device="cpu")
    assert_found(detector.detect(coins[0], 0.5), "coins.safetensors")
    detector.teach(refit=True)
    assert detector.detect(coins[0]).labels.count("coin") == 24


def test_a_grown_model_with_children_and_a_correction():
    detector = FewShotDetector.load(FOLDER / "grown.safetensors", device="cpu")
    assert_found(detector.detect(SCENE, 0.5), "grown.safetensors")
    assert detector.info()["classes"] == EXPECTED["grown classes"]


def test_a_pretraining_checkpoint():
    detector = FewShotDetector(FasterRCNN(str(FOLDER / "pretrain.ckpt")), device="cpu")
    assert_found(detector.detect(SCENE, 0.5), "pretrain.ckpt")


def test_a_meta_training_checkpoint():
    detector = FewShotDetector(ColourBlobs(), device="cpu")
    detector.method = load_learner(FOLDER / "prior.ckpt", detector.model.extractor).method()
    detector.teach([(SCENE, [EXPECTED["shot"]], "thing")])
    assert_found(detector.detect(SCENE, 0.5), "prior.ckpt")
