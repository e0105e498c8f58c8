"""Opening a model as the network options ask; `forget` and `export`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsodcg.data.outputs import protect
from fsodcg.errors import InputError
from fsodcg.storage.header import read_header
from fsodcg.tables import printable

if TYPE_CHECKING:
    from fsodcg.detector import FewShotDetector

_LABEL_SUFFIXES = (".json", ".xml", ".txt", ".yaml", ".yml", ".names")


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def open_model(model: Path, **options: Any) -> "FewShotDetector":
    read_header(model)  # refuse a wrong file before the seconds that importing torch takes
    from fsodcg.detector import FewShotDetector

    return FewShotDetector.load(model, **given(options))


def announce(detector: "FewShotDetector") -> None:
    extractor = detector.model.extractor
    print(f"Running on {extractor.device} in {extractor.identity().get('precision', 'float32')}.", file=sys.stderr)


def check_output(file: Path, *inputs: object) -> None:
    if file.is_dir():
        raise InputError(f"--out {file} is a folder; give a file's name, such as {file / 'model.safetensors'}")
    protect(inputs, [file])
    if file.exists() and file.suffix.lower() in _LABEL_SUFFIXES:  # it may be one of the files behind a folder of labels
        raise InputError(f"{file} looks like a label file and would be overwritten; choose another --out")


def forget(model: Path, classes: list[str], out: Path, **networks: Any) -> None:
    check_output(out, model)
    detector = open_model(model, **networks)
    detector.forget(*classes)
    detector.save(out)
    print(printable(f"Saved {out}. Taught classes: {', '.join(detector.novel_classes) or 'none'}."))


def export(model: Path, out: Path, threshold: float | None, **networks: Any) -> None:
    check_output(out, model)
    open_model(model, **networks).export(out, threshold)
    print(f"Saved {out}.")
