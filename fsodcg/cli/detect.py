"""`fsodcg detect`."""

from pathlib import Path
from typing import Any

from fsodcg.cli import complain
from fsodcg.cli.models import announce, open_model
from fsodcg.data import find_images


def detect(
    model: Path,
    inputs: list[Path],
    out: Path,
    threshold: float | None,
    labels: str | None,
    every: int,
    pictures: bool,
    **networks: Any,
) -> int:
    files = find_images(inputs)
    if (out / "detections.json").is_file() and out.resolve() not in [path.resolve() for path in inputs]:
        # An earlier run's pictures, in a folder below an input folder, are not inputs.
        files = [pair for pair in files if pair[0] in inputs or out.resolve() not in pair[0].resolve().parents]
    detector = open_model(model, **networks)
    from fsodcg.batch import Batch

    announce(detector)
    batch = Batch(detector, out, threshold, labels, every, pictures)
    for failure in batch.run(files, protected=[model]):
        complain(failure)
    print(f"Found {batch.boxes} object(s) in {batch.images} image(s). Written to {out}.")
    return 1 if batch.failures else 0
