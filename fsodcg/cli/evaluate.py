"""`fsodcg evaluate`."""

from pathlib import Path
from typing import Any

from fsodcg.cli import complain
from fsodcg.cli.models import announce, open_model
from fsodcg.data import read_dataset
from fsodcg.data.outputs import protect


def evaluate(model: Path, data: Path, images: Path | None, out: Path, **networks: Any) -> None:
    dataset = read_dataset(data, images)
    detector = open_model(model, **networks)
    from fsodcg.evaluation.assessment import FILES

    protect(
        [model, data, *dataset.files, *(sample.image for sample in dataset.samples)], [out / name for name in FILES]
    )
    out.mkdir(parents=True, exist_ok=True)
    for problem in dataset.problems:
        complain(f"note: {problem}")
    announce(detector)
    assessment = detector.evaluate(dataset)
    assessment.write(out)
    print(assessment)
