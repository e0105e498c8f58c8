"""One model on one labelled data set: what `fsodcg evaluate` prints and writes."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fsodcg.bank.shots import lineage
from fsodcg.data import Dataset, Sample
from fsodcg.evaluation.breakdown import Breakdown
from fsodcg.evaluation.plots import Line, Panel, plot
from fsodcg.evaluation.precision import RECALLS, Scores, score_detections
from fsodcg.files import replacing
from fsodcg.structures import Detections
from fsodcg.tables import format_table

FILES = ("metrics.json", "results.json", "precision_recall.png")
_COLUMNS = ("AP", "AP50", "AP75")


@dataclass(frozen=True, eq=False)
class Assessment:
    metrics: dict[str, Any]
    scores: Scores
    results: list[dict[str, Any]]  # in COCO's result format

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        found: Sequence[Detections],
        shown: Sequence[Detections],
        base: Sequence[str],
        novel: Sequence[str],
        parents: Mapping[str, str],
    ) -> "Assessment":
        """`found` holds each image's detections down to a low score, and `shown` those that pass the thresholds."""
        samples = [_with_ancestors(sample, parents) for sample in dataset.samples]
        scores = score_detections(samples, found)
        known = {*base, *novel}
        groups = {"all": scores.classes, "base": set(base) - set(novel), "novel": novel}
        if parents:
            for name in scores.classes:
                groups.setdefault(f"level {len(lineage(name, parents))}", []).append(name)  # type: ignore[attr-defined]
        judged = [name for name in scores.classes if name in known]
        truths = [sample.select([label in known for label in sample.labels]) for sample in samples]
        mistakes, everything = (
            Breakdown.of(truths, [part[part.named(judged)] for part in parts]) for parts in (shown, found)
        )
        metrics = {
            **{group: _finite(scores.summary(names)) for group, names in groups.items()},
            "classes": {name: _finite(scores.summary([name])) for name in scores.classes},
            "unknown_classes": [name for name in scores.classes if name not in known],
            "errors": mistakes.counts(),
            "F1": mistakes.f1(),
            **dict(zip(("best_F1", "best_threshold"), everything.best_f1(), strict=True)),
        }
        results = [
            {
                "image_id": sample.id,
                "category_id": dataset.categories[label],
                "bbox": [x, y, r - x, b - y],
                "score": score,
            }
            for sample, part in zip(samples, found, strict=True)
            for label, (x, y, r, b), score in zip(part.labels, part.boxes.tolist(), part.scores.tolist(), strict=True)
            if label in dataset.categories
        ]
        return cls(metrics, scores, results)

    def write(self, folder: Path) -> None:
        texts = json.dumps(self.metrics, indent=2, ensure_ascii=False), json.dumps(self.results)
        for name, text in zip(FILES, texts, strict=False):
            with replacing(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8")

        def panel(title: str, level: int) -> Panel:
            curves = zip(self.scores.classes, self.scores.precision[level].T.tolist(), strict=True)
            return Panel("recall", "precision", {name: Line(RECALLS.tolist(), curve) for name, curve in curves}, title)

        plot(folder / FILES[2], panel("IoU 0.5", 0), panel("IoU 0.75", 5))

    def __str__(self) -> str:
        metrics = self.metrics
        groups = {
            name: value
            for name, value in metrics.items()
            if isinstance(value, dict) and name not in ("classes", "errors")
        }
        tables = [
            format_table([{heading: name, **{key: row[key] for key in _COLUMNS}} for name, row in rows.items()])
            for heading, rows in (("classes", groups), ("class", metrics["classes"]))
        ]
        lines = [
            "At the default threshold and IoU 0.5: "
            + ", ".join(f"{n} {kind}" for kind, n in metrics["errors"].items()),
            "F1 {F1:.1f}; the best threshold, {best_threshold:.2f}, gives {best_F1:.1f}.".format(**metrics),
        ]
        if unknown := metrics["unknown_classes"]:
            lines.append(f"The model has no class of these names, so they score 0: {', '.join(map(repr, unknown))}.")
        return "\n\n".join([*tables, "\n".join(lines)])


def _finite(figures: dict[str, float]) -> dict[str, float | None]:
    return {name: None if math.isnan(value) else value for name, value in figures.items()}


def _with_ancestors(sample: Sample, parents: Mapping[str, str]) -> Sample:
    """A poodle's box is also a true box of "dog", unless the file says so itself."""
    if not parents:
        return sample
    boxes = [tuple(box) for box in sample.boxes.tolist()]
    given = set(zip(boxes, sample.labels, strict=True))
    rows = [
        (row, name)
        for row, label in enumerate(sample.labels)
        for name in lineage(label, parents)
        if name == label or (boxes[row], name) not in given
    ]
    return replace(sample.select([row for row, _ in rows]), labels=tuple(name for _, name in rows))
