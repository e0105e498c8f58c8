from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.ops import box_iou

from fsodcg import FewShotDetector, InputError
from fsodcg.data import Dataset, sample_shots
from fsodcg.data.synthetic import generate_scenes, shape_names
from fsodcg.extractors import ColourBlobs

NAMES = shape_names(6)


def tiny(**options):
    return FewShotDetector(ColourBlobs(["red", "blue"]), **options)


def outputs(detector, dataset, names=None, novel=True):
    """Boxes, scores and labels of the base or the novel detections, to compare bit for bit."""
    listed = []
    for sample in dataset.samples:
        found = detector.detect(sample.image, threshold=0)
        found = found[(found.novel == novel) & found.named(names or found.labels)]
        listed.append((found.boxes.tolist(), found.scores.tolist(), found.labels))
    assert any(labels for *_, labels in listed)
    return listed


def renamed(dataset, names):
    samples = [replace(s, labels=tuple(names.get(label, label) for label in s.labels)) for s in dataset.samples]
    return Dataset(samples, {})


@pytest.fixture
def taught(scenes):
    detector = tiny()
    detector.teach(sample_shots(scenes[0], 3, 0))
    return detector


def test_it_learns(taught, scenes):
    metrics = taught.evaluate(scenes[1]).metrics
    assert metrics["novel"]["AP50"] > 90
    assert metrics["F1"] > 75
    assert tiny().evaluate(scenes[1]).metrics["all"]["AP"] == 0


def test_teaching_changes_no_base_detection(taught, scenes):
    assert outputs(taught, scenes[1], novel=False) == outputs(tiny(), scenes[1], novel=False)
    for sample in scenes[1].samples:  # nor which of them pass the default threshold
        found = taught.detect(sample.image)
        assert found.scores[~found.novel].tolist() == tiny().detect(sample.image).scores.tolist()


def test_a_covered_base_box_is_marked_and_others_are_not(scenes):
    detector = tiny()
    detector.teach(sample_shots(scenes[0], 5, 0, ["square_0"]))  # the red class
    marks = []
    for sample in scenes[1].samples:
        found = detector.detect(sample.image)
        covered = (box_iou(found.boxes[~found.novel], found.boxes[found.novel]) >= 0.5).any(1)
        assert torch.equal(found.superseded[~found.novel], covered)
        marks += covered.tolist()
    assert set(marks) == {True, False}


def test_a_name_taught_anew_is_scored_by_its_novel_boxes_alone(scenes):
    detector = tiny()
    detector.teach(renamed(sample_shots(scenes[0], 3, 0, ["wedge_2"]), {"wedge_2": "red"}))
    found = detector.detect(scenes[1].samples[0].image, threshold=0)
    old = found.named(["red"]) & ~found.novel
    assert old.any()
    assert found.superseded[old].all()
    counted = detector.scored(found)
    assert counted.novel[counted.named(["red"])].all()


def test_every_kind_of_image_gives_the_same_detections(taught, scenes, tmp_path):
    image = scenes[1].samples[0].image
    image.save(tmp_path / "a.png")
    array = np.array(image)
    sources = [tmp_path / "a.png", str(tmp_path / "a.png"), array, torch.tensor(array).permute(2, 0, 1) / 255]
    expected = taught.detect(image).to_list()
    assert expected
    assert all(taught.detect(source).to_list() == expected for source in sources)


def test_files_and_memory_teach_the_same_model(taught, scenes, scene_files):
    from_file, from_tuples = tiny(), tiny()
    from_file.teach(scene_files / "shots.json")
    from_tuples.teach([(s.image, s.boxes, s.labels) for s in sample_shots(scenes[0], 3, 0).samples[::-1]])
    assert outputs(from_tuples, scenes[1]) == outputs(taught, scenes[1])
    figures = [each.evaluate(scenes[1]).metrics["all"]["AP"] for each in (from_file, taught)]
    assert figures[0] == pytest.approx(figures[1], abs=0.5)


def test_unlabelled_objects_are_not_taught_as_background(scenes):
    """Each image is one shot beside three unlabelled twins."""
    shots = []
    for sample in generate_scenes(30, classes=1).samples:
        if len(sample.labels) == 4:
            shots.append(sample.select([0]))
    detector = tiny()
    detector.teach(Dataset(shots, {}))
    errors = detector.evaluate(Dataset(generate_scenes(8, classes=1, seed=1).samples, {})).metrics["errors"]
    assert errors["missed"] <= 0.1 * errors["correct"]


def test_adding_and_forgetting_leave_other_classes_bit_for_bit(scenes, tmp_path):
    first = tiny()
    first.teach(sample_shots(scenes[0], 3, 0, NAMES[:3]))
    before = outputs(first, scenes[1], NAMES[1:3])
    first.save(tmp_path / "model")
    grown = FewShotDetector.load(tmp_path / "model")
    grown.teach(sample_shots(scenes[0], 3, 0, NAMES[3:]))
    assert outputs(grown, scenes[1], NAMES[1:3]) == before
    grown.teach(sample_shots(scenes[0], 5, 0, NAMES[:1]))  # more shots of one of the first three
    assert outputs(grown, scenes[1], NAMES[1:3]) == before
    assert grown.info()["classes"][NAMES[0]]["shots"] == 5

    kept = outputs(grown, scenes[1], NAMES[2:])
    grown.save(tmp_path / "large")
    grown.forget(*NAMES[:2])
    grown.save(tmp_path / "small")
    assert outputs(grown, scenes[1]) == kept
    assert (tmp_path / "small").stat().st_size < 0.75 * (tmp_path / "large").stat().st_size
    assert NAMES[1].encode() not in (tmp_path / "small").read_bytes()


def test_a_refit_in_any_order_equals_teaching_together(taught, scenes):
    detector = tiny()
    for name in NAMES[::-1]:
        detector.teach(sample_shots(scenes[0], 3, 0, [name]))
    alone = outputs(detector, scenes[1])
    last = sample_shots(scenes[0], 3, 0, NAMES[:1])
    assert "Nothing new" in str(detector.teach(last))
    assert outputs(detector, scenes[1]) == alone
    detector.teach(last, refit=True)
    assert outputs(detector, scenes[1]) == outputs(taught, scenes[1])


def false_boxes(detector, dataset, name):
    """`(image, boxes, name)` for the detections of `name` in images that hold no such object."""
    found = [(s.image, detector.detect(s.image)) for s in dataset.samples if name not in s.labels]
    return [(image, boxes, name) for image, each in found if len(boxes := each.boxes[each.named([name])])]


@pytest.mark.parametrize("how", ["false", "absent", "complete"])
def test_corrections_remove_false_detections(how):
    pool, name = generate_scenes(60, classes=24), "square_3"  # neighbouring hues look alike
    detector = tiny()
    detector.teach(sample_shots(pool, 3, 0, [name]))
    mistakes = false_boxes(detector, pool, name)
    assert len(mistakes) >= 4
    if how == "false":
        detector.teach(false=mistakes)
    elif how == "absent":
        detector.teach(absent=[(image, name) for image, *_ in mistakes])
    else:
        samples = [s.select([label == name for label in s.labels]) for s in pool.samples]
        detector.teach(Dataset(samples, {}), complete=True)
    assert len(false_boxes(detector, pool, name)) <= len(mistakes) / 3
    assert detector.evaluate(pool).metrics["classes"][name]["AP50"] > 70


def test_children_label_their_parents_boxes_at_any_depth(scenes):
    pool, test = scenes
    detector = tiny()
    detector.teach(renamed(sample_shots(pool, 4, 0), dict.fromkeys(NAMES, "shape")))
    before = outputs(detector, test)
    detector.teach(renamed(sample_shots(pool, 4, 1, NAMES[:2]), dict.fromkeys(NAMES, "warm")), parent="shape")
    detector.teach(sample_shots(pool, 4, 2, NAMES[:2]), parent="warm")
    assert outputs(detector, test) == before
    paths = [path for sample in test.samples for path in detector.detect(sample.image).children]
    assert {tuple(name for name, _ in path) for path in paths} >= {(), ("warm", NAMES[0]), ("warm", NAMES[1])}
    metrics = detector.evaluate(renamed(test, dict.fromkeys(NAMES[2:], "shape"))).metrics
    assert min(metrics[f"level {level}"]["AP50"] for level in (1, 2, 3)) > 70
    with pytest.raises(InputError, match="cannot be a kind"):
        detector.teach(renamed(sample_shots(pool, 1, 5), dict.fromkeys(NAMES, "shape")), parent="warm")
    detector.forget("warm")
    assert detector.novel_classes == ["shape"]


def test_a_base_class_can_be_split(scenes):
    detector = tiny()
    detector.teach(sample_shots(scenes[0], 4, 0, ["square_0"]), parent="red")
    assert outputs(detector, scenes[1], novel=False) == outputs(tiny(), scenes[1], novel=False)
    assert detector.evaluate(scenes[1]).metrics["classes"]["square_0"]["AP50"] > 80


def large_scene(seed):
    """Sixteen generated scenes, far apart on 2400 × 1800 pixels, so that their shapes are 25 pixels across."""
    image, boxes, labels = Image.new("RGB", (2400, 1800), (128, 128, 128)), [], []
    for index, sample in enumerate(generate_scenes(12, classes=2, seed=seed, side=192).samples):
        corner = (index % 4 * 600 + 100 * seed, index // 4 * 600 + 150)
        image.paste(sample.image.resize((128, 128)), corner)
        boxes += (sample.boxes * 2 / 3 + corner * 2).tolist()
        labels += sample.labels
    return image, boxes, labels


def test_small_objects_in_large_images_are_found_on_tiles(monkeypatch):
    detector = tiny()
    detector.teach([large_scene(0)])
    assert {facts["tile"] for facts in detector.info()["classes"].values()} == {768}
    tiled = detector.evaluate([large_scene(1)]).metrics["all"]["AP50"]
    monkeypatch.setattr("fsodcg.methods.tiling.choose_tile", lambda shots: 0)
    whole = tiny()
    whole.teach([large_scene(0)])
    assert tiled > 40 + whole.evaluate([large_scene(1)]).metrics["all"]["AP50"]


@pytest.mark.parametrize(
    "boxes",
    [[[10, 10, 30, 30]], [[10, 10, 30, 30]] * 3, [[50, 50, 53, 53]], [[0, 47, 96, 48]], [[0, 0, 96, 96]]],
    ids=["one", "identical", "three pixels", "uncovered", "whole image"],
)
def test_odd_shots_give_a_finite_result(boxes, scenes):
    detector = tiny()
    detector.teach([(scenes[0].samples[0].image, boxes, "thing")])
    for size in [(1, 1), (960, 96), (96, 96)]:
        found = detector.detect(scenes[1].samples[0].image.resize(size), threshold=0)
        assert found.scores.isfinite().all()
        assert ((found.boxes >= 0) & (found.boxes <= torch.tensor(size * 2))).all()


def test_two_hundred_classes():
    detector, pool = tiny(), generate_scenes(200, classes=200)
    assert len(detector.teach(sample_shots(pool, 1, 0)).shots) == 200
    assert detector.detect(pool.samples[0].image, threshold=0).scores.isfinite().all()


def test_a_mislabelled_shot_is_pointed_out(scenes):
    shots = sample_shots(scenes[0], 6, 0)
    assert not [line for line in tiny().teach(shots).advice if "mislabelled" in line]
    at = next(index for index, sample in enumerate(shots.samples) if sample.labels == ("square_0",))
    shots.samples[at] = replace(shots.samples[at], labels=("square_3",))
    (line,) = [line for line in tiny().teach(shots).advice if "mislabelled" in line]
    assert f"image {shots.samples[at].id} " in line
    assert 'looks like "square_0"' in line


def test_a_failed_lesson_leaves_the_model_as_it_was(taught, scenes, monkeypatch):
    before = taught.model
    for mistake in ({}, {"shots": scenes[0], "parent": "nobody"}, {"absent": [(scenes[0].samples[0].image, "nobody")]}):
        with pytest.raises(InputError):
            taught.teach(**mistake)
    monkeypatch.setattr("fsodcg.detector.MAX_SHOTS", 20)
    with pytest.raises(InputError, match="at most 20 shots"):
        taught.teach(scenes[0])
    assert taught.model is before
