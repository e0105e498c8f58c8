"""Meta-testing through the command line."""

import pytest
import torch
from PIL import Image

from fsodcg.data import read_dataset
from fsodcg.detector import FewShotDetector
from fsodcg.evaluation import score_detections
from fsodcg.evaluation.runs import TIMES, merge_results, summarise
from fsodcg.extractors import ColourBlobs
from fsodcg.stages import FewShotDataModule
from fsodcg.tables import read_csv

SCENES = 26  # so that 13 are tested, which two processes cannot share equally
TINY = f"--data.generated={SCENES} --model.extractor=ColourBlobs --model.fit_base=true"
HDA = f"test thesis/hda_cg_aug.yaml {TINY} --data.shots=[1,2,3] --data.seeds=1 --model.method.solver.steps=6"


def figures(file):
    others = ("data", "method", "seconds", *TIMES)
    return [{key: value for key, value in row.items() if key not in others} for row in read_csv(file)]


@pytest.fixture(scope="module")
def folder(stage, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    assert stage(f"{HDA} --model.save_models=true --model.cache=false", folder) == 0
    return folder / "hda_cg_aug" / "version_0"


def test_a_run_leaves_its_shots_tables_and_plots(folder):
    rows, curve = read_csv(folder / "results.csv"), read_csv(folder / "curves.csv")
    assert [(row["shots"], row["n"]) for row in rows] == [(1, 6), (2, 6), (3, 6)]
    assert all(row["T"] == pytest.approx(row["t"] * row["n"]) and row["T_prime"] > 0 for row in rows)
    assert [point["step"] for point in curve] == [0, 1, 2, 3, 4, 6]
    assert curve[0]["nAP"] < curve[-1]["nAP"] == rows[0]["nAP"]
    assert set(read_dataset(folder / "shots/1shot_seed0.json").counts().values()) == {1}
    for name in ("ap_by_shots", "ap_by_step", "loss_by_time"):
        Image.open(folder / f"{name}.png").verify()


@pytest.mark.parametrize("config", ["hda_cg", "tfa_sgd --model.method.shorten=100", "default"])
def test_a_saved_head_detects_as_it_was_scored(stage, tmp_path, config):
    name, *changes = config.split()
    run = f"test thesis/{name}.yaml {TINY} --data.shots=2 --data.seeds=1 --model.curves=false --model.save_models=true"
    assert stage(" ".join([run, *changes]), tmp_path) == 0
    detector = FewShotDetector.load(tmp_path / name / "version_0/models/2shot_seed0.safetensors", device="cpu")
    samples = FewShotDataModule(generated=SCENES).test.samples
    found = [detector.scored(detector.detect(sample.image, threshold=0)) for sample in samples]
    (row,) = read_csv(tmp_path / "results.csv")
    assert row["nAP"] > 0
    assert score_detections(samples, found).summary()["AP"] == pytest.approx(row["AP"])


def test_two_processes_give_the_figures_of_one(stage, folder, tmp_path):
    assert stage(HDA, tmp_path, processes=2) == 0
    for name in ("results.csv", "curves.csv"):
        two, one = figures(tmp_path / "hda_cg_aug/version_0" / name), figures(folder / name)
        assert two == [pytest.approx(row, rel=1e-4) for row in one]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_both_meta_stages_run_on_a_gpu(stage, tmp_path):
    assert stage("fit quick/meta_train.yaml --trainer.accelerator=gpu", tmp_path) == 0
    assert stage(f"test --ckpt_path={tmp_path}/meta_train/best.ckpt --trainer.accelerator=gpu", tmp_path) == 0
    assert stage(f"{HDA} --trainer.accelerator=gpu", tmp_path) == 0
    assert all(line["nAP"] > 20 for line in read_csv(tmp_path / "summary.csv"))


def test_each_image_is_extracted_once_for_all_runs(stage, tmp_path, monkeypatch):
    seen, extract = [], ColourBlobs.extract
    monkeypatch.setattr(
        ColourBlobs, "extract", lambda self, image: seen.append(image.tobytes()) or extract(self, image)
    )
    run = f"test quick/meta_test.yaml --data.generated={SCENES} --model.cache=false --model.curves=false"
    assert stage(run, tmp_path) == 0
    assert len(seen) == len(set(seen)) > SCENES // 2


def test_seeds_give_students_interval_and_a_rerun_replaces_its_rows(tmp_path):
    rows = [{"data": "d", "method": "m", "shots": 1, "seed": seed, "AP": ap} for seed, ap in enumerate([1.0, 2.0, 3.0])]
    (line,) = summarise(rows)
    assert (line["AP"], line["AP_ci"]) == pytest.approx((2, 4.303 / 3**0.5), rel=1e-3)
    merge_results([*rows, rows[0] | {"shots": 5}], tmp_path / "results.csv")
    assert merge_results(rows[1:2], tmp_path / "results.csv") == [rows[0] | {"shots": 5}, rows[1]]
