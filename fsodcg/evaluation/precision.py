"""COCO's average precision. Every figure is on a scale of 0 to 100."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchmetrics.detection import MeanAveragePrecision

from fsodcg.data import Dataset, Sample
from fsodcg.structures import Detections

# pycocotools' own grids. torchmetrics' float32 defaults move a match that lies exactly on a threshold.
OVERLAPS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Scores:
    """The precision-recall curves of the C classes that have a true box."""

    classes: list[str]
    precision: NDArray[np.float64]  # (overlaps, recalls, C)

    def summary(self, classes: Iterable[str] | None = None) -> dict[str, float]:
        """AP, AP50, AP75 and VOC's 11-point AP50 over these classes; NaN if none of them has a true box."""
        wanted = set(self.classes if classes is None else classes)
        curves = 100 * self.precision[:, :, [index for index, name in enumerate(self.classes) if name in wanted]]
        parts = {"AP": curves, "AP50": curves[0], "AP75": curves[5], "AP50_voc": curves[0, ::10]}
        return {name: float(part.mean()) if part.size else math.nan for name, part in parts.items()}


class PrecisionCurves(MeanAveragePrecision):
    """torchmetrics' mAP, computing only what we report: objects of all sizes, at 100 detections a class."""

    warn_on_many_detections = False  # COCO's limit is for each class, not for each image

    def __init__(self, classes: int) -> None:
        super().__init__("xyxy", "bbox", OVERLAPS.tolist(), RECALLS.tolist(), sync_on_compute=False)
        self.classes = classes

    def compute(self) -> dict[str, Any]:
        from faster_coco_eval import COCO, COCOeval_faster

        sets = (
            self._as_coco(self.groundtruth_box, self.groundtruth_labels, "iscrowd", self.groundtruth_crowds),
            self._as_coco(self.detection_box, self.detection_labels, "score", self.detection_scores),
        )
        evaluator = COCOeval_faster(*map(COCO, sets), iouType="bbox", print_function=lambda *_: None)
        settings = evaluator.params
        settings.iouThrs, settings.recThrs = np.array(self.iou_thresholds), np.array(self.rec_thresholds)
        settings.areaRng, settings.areaRngLbl, settings.maxDets = [[0, 1e10]], ["all"], [100]
        evaluator.evaluate()
        evaluator.accumulate()
        return {"precision": evaluator.eval["precision"][:, :, :, 0, 0]}

    def _as_coco(self, boxes: list[Tensor], labels: list[Tensor], key: str, values: list[Tensor]) -> dict[str, Any]:
        images = np.repeat(np.arange(len(labels)), [len(part) for part in labels]).tolist()
        columns = (torch.cat([part.reshape(-1, 4) for part in boxes]), torch.cat(labels), torch.cat(values))
        rows = zip(images, *(column.tolist() for column in columns), strict=True)
        return {
            "images": [{"id": index} for index in range(len(labels))],
            "categories": [{"id": index, "name": str(index)} for index in range(self.classes)],
            "annotations": [
                {
                    "id": number,
                    "image_id": image,
                    "category_id": label,
                    "bbox": box,
                    "area": box[2] * box[3],
                    key: value,
                }
                for number, (image, box, label, value) in enumerate(rows, 1)
            ],
        }


def score_detections(samples: Sequence[Sample], detections: Sequence[Detections]) -> Scores:
    """Score each image's detections against its true boxes, matching classes by name."""
    classes = list(Dataset(list(samples), {}).counts())
    if not classes:
        return Scores([], np.zeros((len(OVERLAPS), len(RECALLS), 0)))
    index = {name: position for position, name in enumerate(classes)}

    def known(labels: Sequence[str], **columns: Tensor) -> dict[str, Tensor]:
        numbers = torch.tensor([index.get(label, -1) for label in labels], dtype=torch.long)
        keep = numbers >= 0
        return {name: column[keep] for name, column in {"labels": numbers, **columns}.items()}

    # pycocotools breaks ties between scores in the order of image ids.
    pairs = sorted(zip(samples, detections, strict=True), key=lambda pair: (isinstance(pair[0].id, str), pair[0].id))
    metric = PrecisionCurves(len(classes))
    metric.update(
        [known(found.labels, boxes=found.boxes.double(), scores=found.scores) for _, found in pairs],
        [
            known(true.labels, boxes=torch.tensor(true.boxes), iscrowd=torch.tensor(true.crowd).long())
            for true, _ in pairs
        ],
    )
    return Scores(classes, metric.compute()["precision"])
