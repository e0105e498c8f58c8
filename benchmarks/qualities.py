"""What the product promises beyond AP: scores, estimates, growth, corrections, splits, tiles and more shots."""

import random
from dataclasses import replace
from functools import cache
from statistics import correlation, mean
from unittest import mock

import numpy as np
import torch
from common import TASKS, options, shots_file
from PIL import Image

from fsodcg import FewShotDetector
from fsodcg.bank.scene import Scene
from fsodcg.boxes import iou
from fsodcg.data import Dataset, load_image, read_dataset, sample_shots
from fsodcg.extractors import OwlDino, detector_named
from fsodcg.tables import format_table

SEEDS = (0, 1, 2)


@cache
def data(task, part):
    return read_dataset(GIVEN.data / task / f"{part}.json")


def half_test(task):
    return Dataset(data(task, "test").samples[::2], {})


def shots(task, k=5, seed=0):
    return read_dataset(shots_file(GIVEN.data, task, k, seed))


def taught(*lessons, **settings):
    detector = FewShotDetector(EXTRACTOR, device=GIVEN.device)
    for lesson in lessons:
        detector.teach(lesson, **settings)
    return detector


def precision(detector, dataset):
    return detector.evaluate(dataset).metrics["novel"]["AP"]


def only(dataset, names):
    samples = [sample.select([label in names for label in sample.labels]) for sample in dataset.samples]
    return Dataset([sample for sample in samples if sample.labels], {})


def renamed(dataset, names):
    return Dataset([replace(s, labels=tuple(names.get(n, n) for n in s.labels)) for s in dataset.samples], {})


def novel_boxes(detector, samples):
    return mean(int(detector.detect(Scene(sample.image, detector.cache)).novel.sum()) for sample in samples)


def scores():
    """F1 at the default threshold, mistakes, boxes on other tasks' images, and estimates beside test AP50."""
    pairs = []
    for task in TASKS:
        rows = []
        for seed in SEEDS:
            detector = taught()
            estimates = detector.teach(shots(task, 5, seed)).estimates
            metrics = detector.evaluate(data(task, "test")).metrics
            pairs += [
                (value, metrics["classes"][name]["AP50"]) for name, value in estimates.items() if value is not None
            ]
            others = [sample for other in TASKS if other != task for sample in data(other, "test").samples[seed::6]]
            shares = {"F1": metrics["F1"], "% of best F1": 100 * metrics["F1"] / metrics["best_F1"]}
            rows.append(shares | metrics["errors"] | {"boxes in 100 other images": 100 * novel_boxes(detector, others)})
        yield {"task": task} | {key: float(mean(row[key] for row in rows)) for key in rows[0]}
    gaps = [estimate - true for estimate, true in pairs]
    print(f"Estimates: correlation {correlation(*zip(*pairs, strict=True)):.2f}, bias {mean(gaps):+.1f},", end=" ")
    print(f"mean error {mean(map(abs, gaps)):.1f}, over {len(pairs)} classes")


def names():
    """AP with the real class names, with meaningless ones, and with the text switched off."""
    for task in TASKS:
        lesson, test = shots(task), data(task, "test")
        blank = {name: f"class_{number}" for number, name in enumerate(lesson.counts())}
        row = {"task": task, "named": precision(taught(lesson), test)}
        row["class_N"] = precision(taught(renamed(lesson, blank)), renamed(test, blank))
        with mock.patch("fsodcg.methods.default.naming.trust", lambda _, __, text: text.new_zeros(text.shape[2])):
            yield row | {"no text": precision(taught(lesson), test)}


def growth():
    """Classes taught one at a time, in three orders, beside teaching them together."""
    for task in ("aquarium", "nwpu-vhr10"):
        for seed in SEEDS:
            lesson, test = shots(task, 5, seed), data(task, "test")
            order = random.Random(seed).sample(sorted(lesson.counts()), len(lesson.counts()))
            detector = taught(*(only(lesson, [name]) for name in order))
            row = {
                "task": task,
                "together": precision(taught(lesson), test),
                "one at a time": precision(detector, test),
            }
            detector.teach(refit=True)
            yield row | {"refitted": precision(detector, test)}


def corrections():
    """Correct the model on the even images of a pool; count false detections on the odd ones."""
    for task in TASKS:
        lesson, pool = shots(task), data(task, "pool")
        rest = [sample for sample in pool.samples if sample.image not in {shot.image for shot in lesson.samples}]
        seen, unseen, start = rest[::2][:15], Dataset(rest[1::2], {}), taught(lesson)
        false, absent = [], []
        for sample in seen:
            found = start.detect(Scene(sample.image, start.cache))
            found = found[found.novel]
            wrong = found[~overlaps_own_class(found, sample)]
            false += [(sample.image, wrong.boxes, wrong.labels)] * bool(len(wrong))
            absent += [(sample.image, name) for name in set(found.labels) - set(sample.labels)]
        row = {"task": task}
        ways = {"none": None, "false": {"false": false}, "absent": {"absent": absent}}
        for way, given in (ways | {"complete": {"shots": Dataset(seen, {}), "complete": True}}).items():
            detector = FewShotDetector.of(start.model)
            if given and all(given.values()):
                detector.teach(**given)
            errors = detector.evaluate(unseen).metrics["errors"]
            row[way] = f"{errors['wrong class'] + errors['background']} / {errors['correct']}"
        yield row


def overlaps_own_class(found, sample):
    same = np.array(found.labels, dtype=object)[:, None] == np.array(sample.labels, dtype=object)
    return ((iou(found.boxes, torch.tensor(sample.boxes).float()) > 0.1) & torch.from_numpy(same)).any(1)


def splits():
    """A parent taught on all its children's shots and then split, beside the children taught flat."""
    families = {
        "aquarium": dict.fromkeys(["fish", "shark", "stingray"], "swimmer"),
        "coco-mini": data("coco-mini", "pool").parents,
    }
    for task, family in families.items():
        lesson, test = shots(task), data(task, "test")
        family = {child: f"{family[child]} group" for child in lesson.counts() if child in family}
        detector = taught(renamed(lesson, family))
        for parent in sorted(set(family.values())):
            detector.teach(only(lesson, [child for child in family if family[child] == parent]), parent=parent)
        nested, flat = (each.evaluate(test).scores for each in (detector, taught(lesson)))
        groups = {"parents": (nested, family.values()), "children": (nested, family), "children, flat": (flat, family)}
        yield {"task": task} | {name: scores.summary(classes)["AP"] for name, (scores, classes) in groups.items()}


def mosaic(samples, columns=6, rows=5):
    """Images side by side in cells of 640 × 640: 12 megapixels."""
    image, boxes, labels = Image.new("RGB", (640 * columns, 640 * rows), "grey"), [], []
    for index, sample in enumerate(samples[: columns * rows]):
        corner = 640 * (index % columns), 640 * (index // columns)
        image.paste(load_image(sample.image), corner)
        boxes, labels = boxes + (sample.boxes + corner * 2).tolist(), [*labels, *sample.labels]
    return image, boxes, labels


def tiles():
    """Mosaics of nwpu-vhr10, whose objects are about 30 pixels across, with tiles and without."""
    lesson = only(shots("nwpu-vhr10"), ["airplane", "ship", "storage_tank", "tennis_court", "vehicle"])
    part = half_test("nwpu-vhr10")
    row = {"separate images": precision(taught(lesson), part)}
    row["mosaic, tiles"] = precision(taught([mosaic(lesson.samples)]), [mosaic(part.samples)])
    with mock.patch("fsodcg.methods.tiling.choose_tile", return_value=0):
        yield row | {"mosaic, no tiles": precision(taught([mosaic(lesson.samples)]), [mosaic(part.samples)])}


def more_shots():
    """Shots drawn from the pool with seed 0, up to all of it."""
    for task in TASKS:
        pool, test = data(task, "pool"), data(task, "test")
        row = {f"K={k}": precision(taught(sample_shots(pool, k, 0)), test) for k in (10, 30)}
        yield {"task": task, **row, "whole pool": precision(taught(pool, complete=True), test)}


def presets():
    """Each preset, on the shots of seed 0 and every other test image."""
    for preset in ("fast", "default", "accurate"):
        extractor, row = OwlDino(preset=preset), {}
        for task in TASKS:
            detector = FewShotDetector(extractor, device=GIVEN.device)
            detector.teach(shots(task))
            row[task] = precision(detector, half_test(task))
        yield {"preset": preset, **row, "mean": mean(row.values())}


def precisions():
    """Models taught at this machine's precision and run at each, on every other test image; the mean of three seeds."""
    models = {task: [taught(shots(task, 5, seed)).model for seed in SEEDS] for task in TASKS}
    for name in dict.fromkeys([EXTRACTOR.precision, "float32", "int8"]):
        extractor, row = OwlDino(precision=name).to(GIVEN.device), {}
        for task in TASKS:
            detectors = [FewShotDetector.of(replace(m, extractor=extractor, base=extractor)) for m in models[task]]
            row[task] = mean(precision(each, half_test(task)) for each in detectors)
        yield {"run in": name, **row, "mean": mean(row.values())}


def own_detector():
    """With DETR as the base detector: novel classes on the default extractor's regions, and on DETR's own."""
    detr = detector_named("facebook/detr-resnet-50")
    for task in ("pothole", "uodd"):
        test, row = Dataset(data(task, "test").samples[:30], {}), {"task": task}
        for name, extractor in {"two networks": EXTRACTOR, "one network": detr}.items():
            detector = FewShotDetector(extractor, base=detr, device=GIVEN.device)
            detector.teach(shots(task))
            row[name] = precision(detector, test)
        yield row


if __name__ == "__main__":
    ALL = scores, names, growth, corrections, splits, tiles, more_shots, presets, precisions, own_detector
    STUDIES = {study.__name__: study for study in ALL}
    parser = options(__doc__)
    parser.add_argument("--studies", nargs="+", choices=STUDIES, default=list(STUDIES))
    GIVEN, EXTRACTOR = parser.parse_args(), OwlDino()
    for chosen in GIVEN.studies:
        print(f"\n{chosen}: {STUDIES[chosen].__doc__}")
        print(format_table(list(STUDIES[chosen]())), flush=True)
