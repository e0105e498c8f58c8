"""`fsodcg check`: show what was understood of a data set."""

import json
from collections import Counter
from pathlib import Path

from fsodcg.data import read_dataset
from fsodcg.evaluation.drawing import draw_dataset


def check(data: Path, images: Path | None, as_json: bool, out: Path | None) -> int:
    dataset = read_dataset(data, images)
    if out:
        draw_dataset(dataset, out)
    classes = Counter(sorted(label for sample in dataset.samples for label in sample.labels))
    problems = dataset.problems
    if crowd := classes.total() - sum(dataset.counts().values()):
        problems = [*problems, f"boxes marked crowd or difficult, which are neither taught nor scored: {crowd}"]
    if as_json:
        report = {"images": len(dataset.samples), "boxes": classes.total(), "classes": classes, "problems": problems}
        print(json.dumps(report))
        return 0
    print(f"Images: {len(dataset.samples)}\nBoxes: {classes.total()}")
    for name, count in classes.items():
        print(f"{count:>8}  {name}")
    print("Problems:" if problems else "No problems.", *(f"  - {problem}" for problem in problems), sep="\n")
    if out:
        print(f"Boxes drawn in {out}")
    return 0
