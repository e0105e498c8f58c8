"""From what a user types after `--base` to an extractor."""

from pathlib import Path

from fsodcg.data.text import read_text
from fsodcg.errors import InputError
from fsodcg.extractors.extractor import Extractor
from fsodcg.extractors.faster_rcnn import FasterRCNN
from fsodcg.extractors.hub_detector import HubDetector
from fsodcg.extractors.open_rcnn import OpenFasterRCNN
from fsodcg.extractors.torchvision_detector import TorchvisionDetector
from fsodcg.extractors.torchvision_models import builders

_WEIGHT_SUFFIXES = (".ckpt", ".pth", ".pt")


def detector_named(text: str, to_teach_on: bool = False) -> Extractor:
    """A torchvision `BUILDER` or `BUILDER:FILE`, a Faster R-CNN's file, or a Hugging Face name or folder.

    If a file of weights holds no class names, they are read from the `.txt` file of the same name, one a line.
    """
    builder, _, weights = text.partition(":")
    if builder in builders():
        return TorchvisionDetector(builder, weights or None, _names_beside(weights) if weights else None)
    path = Path(text).expanduser()
    if path.is_file() or (path.suffix in _WEIGHT_SUFFIXES and not path.is_dir()):
        return (OpenFasterRCNN if to_teach_on else FasterRCNN)(text, _names_beside(text))
    if path.is_dir() or (text.count("/") == 1 and not weights and not text.startswith((".", "/", "~"))):
        return HubDetector(text)
    raise InputError(
        f"{text!r} names no detector; give a checkpoint, a Hugging Face folder or OWNER/NAME, "
        f"or BUILDER[:FILE] with one of {', '.join(builders())}"
    )


def _names_beside(weights: str) -> list[str] | None:
    file = Path(weights).expanduser().with_suffix(".txt")
    if not file.is_file():
        return None
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]
