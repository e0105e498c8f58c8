"""Meta-training through the command line."""

import math

import pytest
import torch

from fsodcg.tables import read_csv

TINY = "quick/meta_train.yaml --data.generated=36 --model.episodes.count=4 --model.validation_seeds=1"


@pytest.fixture(scope="module")
def quick(stage, tmp_path_factory):
    folder = tmp_path_factory.mktemp("quick")
    assert stage("fit quick/meta_train.yaml --model.cache=false", folder) == 0
    return folder / "meta_train"


def weights(folder, name="meta_train/last.ckpt"):
    return torch.load(folder / name, weights_only=True)["state_dict"]


def validations(folder, version=0):
    return [row for row in read_csv(folder / f"version_{version}/metrics.csv") if not math.isnan(row["nAP"])]


def test_the_quick_run_learns_for_held_out_classes_and_keeps_its_best(stage, quick, tmp_path):
    rows = validations(quick)
    best = max(rows, key=lambda row: row["nAP"])
    assert stage("validate quick/meta_train.yaml", tmp_path) == 0
    (untrained,) = validations(tmp_path / "meta_train")
    assert best["nAP"] > 20 + max(best["baseline_nAP"], untrained["nAP"])
    assert stage(f"validate quick/meta_train.yaml --ckpt_path={quick}/best.ckpt", tmp_path) == 0
    assert validations(tmp_path / "meta_train", 1)[0]["nAP"] == pytest.approx(best["nAP"])


def test_a_checkpoint_is_tested_with_any_configuration_or_none(stage, quick, tmp_path):
    tables = []
    for number, config in enumerate(["", "quick/meta_test.yaml", "quick/meta_train.yaml"]):
        line = f"test {config} --ckpt_path={quick}/best.ckpt --data.shots=2 --data.seeds=[4] --model.curves=false"
        assert stage(line, tmp_path / str(number)) == 0
        (row,) = read_csv(tmp_path / str(number) / "results.csv")
        assert (row["method"], row["shots"], row["seed"], row["n"]) == ("meta_train", 2, 4, 2)
        tables.append((row["bAP"], row["nAP"]))
    assert tables[0] == tables[1] == tables[2]
    assert tables[0][1] > 20


def test_other_data_replaces_the_checkpoints(stage, quick, scene_files, tmp_path):
    data = f"--data.pool={scene_files}/shots.json --data.test={scene_files}/test.json --data.novel=[disc_1]"
    assert stage(f"test --ckpt_path={quick}/last.ckpt {data} --data.seeds=1 --model.curves=false", tmp_path) == 0
    assert [(row["data"], row["shots"]) for row in read_csv(tmp_path / "results.csv")] == [("data", 1), ("data", 5)]


def test_mistakes_get_one_line(stage, tmp_path, capsys):
    assert stage(f"test {TINY}", tmp_path) == 1
    assert "give --ckpt_path" in capsys.readouterr().err
    assert (
        stage(f"fit {TINY} --model.learner.rate=1e38 --trainer.gradient_clip_val=0 --model.held_out=0", tmp_path) == 1
    )
    assert "diverged" in capsys.readouterr().err
    assert not (tmp_path / "meta_train/last.ckpt").exists()


@pytest.mark.parametrize("stop", [4, 6])
def test_a_resumed_run_ends_as_one_that_never_stopped(stage, tmp_path, stop):
    run = f"fit {TINY} --trainer.max_epochs=-1 --model.episodes.shots=[1,2]"
    assert stage(f"{run} --trainer.max_steps=12", tmp_path / "whole") == 0
    assert stage(f"{run} --trainer.max_steps={stop}", tmp_path) == 0
    early = weights(tmp_path)
    assert stage(f"{run} --trainer.max_steps=12 --ckpt_path={tmp_path}/meta_train/last.ckpt", tmp_path) == 0
    torch.testing.assert_close(weights(tmp_path), weights(tmp_path / "whole"), rtol=0, atol=0)
    assert not any(torch.equal(early[name], value) for name, value in weights(tmp_path).items())


def test_the_three_stages_chain_and_two_processes_train_as_one(stage, tmp_path, capsys):
    assert stage("fit quick/pretrain.yaml --data.generated=24 --trainer.max_epochs=1", tmp_path) == 0
    run = (
        f"fit thesis/tfa_cg_meta.yaml --model.extractor.checkpoint={tmp_path}/pretrain/last.ckpt --data.generated=24 "
        "--model.held_out=2 --model.learner.steps=3 --model.learner.damping=10 --model.learner.rate=0.1 "
        "--model.episodes.count=4 --trainer.max_epochs=2"
    )
    assert stage(run, tmp_path / "two", processes=2) == 0
    assert stage(f"{run} --trainer.accumulate_grad_batches=2", tmp_path / "one") == 0
    assert stage(f"{run} --trainer.limit_train_batches=2", tmp_path / "half") == 0
    two, one, half = (weights(tmp_path / name, "tfa_cg_meta/last.ckpt") for name in ("two", "one", "half"))
    torch.testing.assert_close(two, one, rtol=0, atol=1e-6)
    assert max((two[name] - half[name]).abs().max() for name in two) > 1e-4

    test = f"test --ckpt_path={tmp_path}/two/tfa_cg_meta/best.ckpt --data.shots=1 --data.seeds=1"
    assert stage(test, tmp_path) == 0
    assert [(row["method"], row["n"]) for row in read_csv(tmp_path / "results.csv")] == [("tfa_cg_meta", 3)]
    assert stage(f"{test} --model.extractor=ColourBlobs", tmp_path) == 1
    assert "faster-rcnn, not colour-blobs" in capsys.readouterr().err
