import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fsodcg import FewShotDetector
from fsodcg.cli import main
from fsodcg.data import read_dataset, read_frames
from fsodcg.tables import read_csv

TINY = ["--extractor", "fsodcg.extractors.ColourBlobs"]


def run(*arguments):
    return main([str(argument) for argument in arguments])


@pytest.fixture
def model(scene_files, tmp_path, capsys):
    assert run("teach", scene_files / "shots.json", "--out", tmp_path / "model.safetensors", *TINY) == 0
    assert "6 class(es) from 18 shot(s)" in capsys.readouterr().out
    return tmp_path / "model.safetensors"


def test_detect_writes_what_python_finds(model, scene_files, tmp_path):
    assert run("detect", model, scene_files / "test_images", "--out", tmp_path / "out", "--threshold", 0.3) == 0
    entries = json.loads((tmp_path / "out" / "detections.json").read_text())
    assert len(entries) == len(list((tmp_path / "out").glob("*.jpg"))) == 12
    detector = FewShotDetector.load(model)
    assert all(entry["detections"] == detector.detect(entry["image"], 0.3).to_list() for entry in entries)
    assert list(entries[0]["detections"][0]) == ["label", "score", "box", "novel", "superseded"]


def test_a_batch_goes_on_after_a_bad_image_and_keeps_twins_apart(model, scenes, tmp_path, capsys):
    for folder, sample in zip("ab", scenes[1].samples, strict=False):
        (tmp_path / folder).mkdir()
        sample.image.save(tmp_path / folder / "same.png")
    (tmp_path / "a" / "broken.jpg").write_text("no picture")
    assert run("detect", model, tmp_path / "a", tmp_path / "b", "--out", tmp_path / "out") == 1
    assert "broken.jpg" in capsys.readouterr().err
    assert len(json.loads((tmp_path / "out" / "detections.json").read_text())) == 2
    assert len(list((tmp_path / "out").rglob("same.jpg"))) == 2


def test_a_second_run_skips_its_own_pictures(model, scene_files, tmp_path):
    photos = shutil.copytree(scene_files / "test_images", tmp_path / "photos")
    for _ in range(2):
        assert run("detect", model, photos, "--out", photos / "found") == 0
        assert len(json.loads((photos / "found" / "detections.json").read_text())) == 12


@pytest.mark.parametrize(("labels", "written"), [("coco", "labels.json"), ("yolo", "yolo")])
def test_written_labels_read_back(model, scenes, scene_files, tmp_path, labels, written):
    video = tmp_path / "clip.mp4"
    with av.open(str(video), "w") as container:
        stream = container.add_stream("mpeg4", 10, bit_rate=4_000_000, width=96, height=96)
        for frame in [*(av.VideoFrame.from_image(sample.image) for sample in scenes[1].samples[:5]), None]:
            container.mux(stream.encode(frame))
    out = tmp_path / "out"
    assert run("detect", model, scene_files / "test_images", video, "--out", out, "--labels", labels, "--every", 2) == 0
    entries = json.loads((out / "detections.json").read_text())
    assert [entry["frame"] for entry in entries[12:]] == [0, 2, 4]
    assert len(list(read_frames(out / "clip.mp4"))) == 3
    drawn = [each["box"] for entry in entries for each in entry["detections"] if not each["superseded"]]
    dataset = read_dataset(out / written)
    assert len(dataset.samples) == 15
    assert np.sort(np.concatenate([s.boxes for s in dataset.samples]), 0) == pytest.approx(np.sort(drawn, 0), abs=0.01)


def test_evaluate_agrees_with_pycocotools_and_with_meta_testing(model, scene_files, tmp_path):
    assert run("evaluate", model, scene_files / "test.json", "--out", tmp_path / "out") == 0
    figure = json.loads((tmp_path / "out" / "metrics.json").read_text())["novel"]["AP"]
    coco = COCO(scene_files / "test.json")
    evaluator = COCOeval(coco, coco.loadRes(str(tmp_path / "out" / "results.json")), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    assert figure == pytest.approx(100 * evaluator.stats[0])
    assert Image.open(tmp_path / "out" / "precision_recall.png").width > 500

    data = ["--data.pool", scene_files / "shots.json", "--data.test", scene_files / "test.json"]
    stage = ["--model", "fsodcg.stages.MetaTesting", "--model.extractor", TINY[1]]
    assert run("test", *stage, *data, "--data.shots", 3, "--data.seeds", 1, "--trainer.default_root_dir", tmp_path) == 0
    assert read_csv(tmp_path / "results.csv")[0]["AP"] == pytest.approx(figure)


def test_growing_and_forgetting(model, scene_files, tmp_path, capsys):
    grown, less = tmp_path / "grown", tmp_path / "less"
    assert run("teach", scene_files / "test.json", "--shots", 1, "--model", model, "--out", grown) == 0
    assert run("forget", grown, "disc_1", "wedge_2", "--out", less) == 0
    capsys.readouterr()
    assert run("info", less, "--json") == 0
    classes = json.loads(capsys.readouterr().out)["classes"]
    assert {name: facts["shots"] for name, facts in classes.items()} == dict.fromkeys(
        ["square_0", "square_3", "disc_4", "wedge_5"], 4
    )


def test_names_stay_text(scene_files, tmp_path, capsys):
    names = ["浣熊", "$x^$", "[red]", "../up", "=1+1", "_hidden"]
    content = json.loads((scene_files / "shots.json").read_text())
    for category, name in zip(content["categories"], names, strict=True):
        category["name"] = name
    odd = tmp_path / "odd.json"
    odd.write_text(json.dumps(content))
    images = ["--images", scene_files / "shots_images"]
    for command in (
        ["teach", odd, *images, "--out", tmp_path / "model", *TINY],
        ["evaluate", tmp_path / "model", odd, *images, "--out", tmp_path / "out"],
        ["info", tmp_path / "model"],
    ):
        assert run(*command) == 0
        printed = capsys.readouterr().out
        assert all(name in printed for name in names)


def test_mistakes_get_one_line_and_inputs_survive(model, scene_files, scenes, tmp_path, capsys):
    shots, photo = scene_files / "shots.json", tmp_path / "photo.jpg"
    scenes[1].samples[0].image.save(photo)
    results = shutil.copy(scene_files / "test.json", tmp_path / "results.json")
    before = [file.read_bytes() for file in (shots, model, photo, results)]
    for cause, command in {
        "no such file": ["teach", tmp_path / "missing.json", "--out", tmp_path / "new"],
        "required": ["teach", shots],
        "whole number": ["teach", shots, "--shots", 0, "--out", tmp_path / "new"],
        "is a folder": ["teach", shots, "--out", tmp_path],
        f"{shots} is an input": ["teach", shots, "--out", shots],
        f"{model} is an input": ["teach", shots, "--model", model, "--out", model],
        f"{photo} is an input": ["detect", model, photo, "--out", tmp_path],
        f"{results} is an input": [
            "evaluate",
            model,
            results,
            "--images",
            scene_files / "test_images",
            "--out",
            tmp_path,
        ],
        "from 0 to 1": ["detect", model, photo, "--out", tmp_path / "out", "--threshold", 50],
        "not an fsodcg model": ["detect", shots, photo, "--out", tmp_path / "out"],
        "never taught": ["forget", model, "red", "--out", tmp_path / "new"],
        "no device": ["detect", model, photo, "--out", tmp_path / "out", "--device", "cuda:99"],
        "pass a model's folder": ["teach", shots, "--owlvit", tmp_path, "--out", tmp_path / "new"],
    }.items():
        assert run(*command) == 1
        lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("Running on")]
        assert len(lines) == 1
        assert cause in lines[0]
    assert [file.read_bytes() for file in (shots, model, photo, results)] == before


def test_the_cache_can_be_cleared(model, capsys):
    from fsodcg.bank.folder import cache_folder

    assert list(cache_folder().iterdir())
    assert run("cache", "--clear") == 0
    assert not list(cache_folder().iterdir())


def test_light_commands_do_not_import_torch(model, scene_files):
    script = (
        "import sys; from fsodcg.cli import main;"
        "assert main(['info', sys.argv[1]]) == main(['check', sys.argv[2]]) == 0; sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, model, scene_files / "test.json"], check=True)
