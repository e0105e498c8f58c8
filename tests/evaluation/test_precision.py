import math

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from fsodcg import Detections
from fsodcg.data import Sample
from fsodcg.evaluation import score_detections
from fsodcg.evaluation.breakdown import Breakdown

NAMES = ["a", "b", "c", "never true"]


def sample(id, boxes, labels, crowd=None):
    crowd = np.zeros(len(labels), bool) if crowd is None else np.array(crowd)
    return Sample(id, None, (99, 99), np.array(boxes, float).reshape(-1, 4), tuple(labels), crowd, np.ones(len(labels)))


def detections(boxes, scores, labels):
    boxes = torch.tensor(np.array(boxes), dtype=torch.float32).reshape(-1, 4)
    return Detections.of(boxes, torch.tensor(scores), torch.tensor(labels), NAMES, True)


def random_case(seed):
    """Whole pixels and coarse scores, so that ties and exact thresholds occur; some images pass 100 detections."""
    random, samples, found = np.random.default_rng(seed), [], []
    for id in random.permutation(15).tolist():
        count = random.integers(0, 6)
        corners = random.integers(0, 40, (count, 2))
        boxes, labels = np.hstack([corners, corners + random.integers(8, 21, (count, 2))]), random.integers(0, 3, count)
        samples.append(sample(id, boxes, [NAMES[label] for label in labels], random.random(count) < 0.15))
        copies = random.integers(0, count, random.choice([0, 8, 400])) if count else np.arange(0)
        guesses = np.where(random.random(len(copies)) < 0.8, labels[copies], random.integers(0, 4, len(copies)))
        shaken = boxes[copies] + random.integers(-3, 4, (len(copies), 4))
        found.append(detections(shaken, random.integers(1, 30, len(copies)) / 30, guesses))
    return samples, found


def pycocotools_figures(samples, found):
    def row(image, box, label, **more):
        x, y, right, bottom = box
        return {"image_id": image.id, "category_id": NAMES.index(label), "bbox": [x, y, right - x, bottom - y], **more}

    truths = [
        row(s, box, label, iscrowd=int(crowd), area=1)
        for s in samples
        for box, label, crowd in zip(s.boxes.tolist(), s.labels, s.crowd, strict=True)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": s.id} for s in samples],
        "categories": [{"id": index} for index in range(4)],
        "annotations": [{**truth, "id": number} for number, truth in enumerate(truths, 1)],
    }
    coco.createIndex()
    results = [
        row(s, each["box"], each["label"], score=each["score"])
        for s, part in zip(samples, found, strict=True)
        for each in part.to_list()
    ]
    evaluator = COCOeval(coco, coco.loadRes(results), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    return 100 * evaluator.stats[:3], 100 * evaluator.eval["precision"][:, :, :3, 0, 2].mean((0, 1))


@pytest.mark.parametrize("seed", range(8))
def test_figures_equal_pycocotools(seed):
    samples, found = random_case(seed)
    scores = score_detections(samples, found)
    overall, by_class = pycocotools_figures(samples, found)
    assert [scores.summary()[key] for key in ("AP", "AP50", "AP75")] == pytest.approx(overall, abs=1e-9)
    assert [scores.summary([name])["AP"] for name in NAMES[:3]] == pytest.approx(by_class, abs=1e-9)


def test_no_detections_score_zero_and_no_truth_is_undefined():
    scores = score_detections([sample(1, [[0, 0, 9, 9]], ["a"])], [Detections.empty()])
    assert scores.summary()["AP"] == 0
    assert math.isnan(scores.summary(["b"])["AP"])


def test_eleven_point_precision():
    truth = sample(1, [[0, 0, 9, 9], [20, 20, 29, 29], [40, 40, 49, 49]], "aaa")
    found = detections([[0, 0, 9, 9], [70, 70, 79, 79], [20, 20, 29, 29]], [0.9, 0.8, 0.7], [0, 0, 0])
    # Precision is 1 up to recall 1/3, at four points, and 2/3 up to recall 2/3, at three.
    assert score_detections([truth], [found]).summary()["AP50_voc"] == pytest.approx(100 * (4 + 2) / 11)


def test_each_kind_of_mistake_is_told_apart():
    truth = sample(1, [[0, 0, 10, 10], [20, 20, 30, 30], [50, 50, 99, 99]], "aba", [False, False, True])
    boxes = [[0, 0, 10, 10], [0, 0, 10, 11], [0, 0, 10, 40], [20, 20, 30, 30], [35, 0, 45, 9], [60, 60, 70, 70]]
    breakdown = Breakdown.of([truth], [detections(boxes, [0.9, 0.8, 0.7, 0.6, 0.5, 0.4], [0] * 6)])
    assert breakdown.counts() == dict.fromkeys(
        ["correct", "duplicate", "loose box", "wrong class", "background", "missed"], 1
    )
    assert breakdown.f1() == pytest.approx(200 / 7)
    assert breakdown.best_f1() == pytest.approx((200 / 3, 0.9))
