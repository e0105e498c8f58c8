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

    pictures = [sample.image for sample in dataset.samples if isinstance(sample.image, Path)]
    sidecars = [picture.with_suffix(".json") for picture in pictures]
    protect([model, data, *pictures, *sidecars], [out / name for name in FILES])
    out.mkdir(parents=True, exist_ok=True)
    for problem in dataset.problems:
        complain(f"note: {problem}")
    announce(detector)
    assessment = detector.evaluate(dataset)
    assessment.write(out)
    print(assessment)
