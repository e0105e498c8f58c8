"""Extractors as JSON, and back. A file can name only the extractors listed here."""

import importlib
from typing import Any

from fsodcg.errors import InputError
from fsodcg.extractors.extractor import Extractor

# The keys are written into model files and checkpoints, so they never change.
BUILT_IN = {
    "owlvit-dinov2": "fsodcg.extractors.owl_dino.OwlDino",
    "colour-blobs": "fsodcg.extractors.colour_blobs.ColourBlobs",
    "faster-rcnn": "fsodcg.extractors.faster_rcnn.FasterRCNN",
    "open-faster-rcnn": "fsodcg.extractors.open_rcnn.OpenFasterRCNN",
    "hugging-face": "fsodcg.extractors.hub_detector.HubDetector",
    "torchvision": "fsodcg.extractors.torchvision_detector.TorchvisionDetector",
}


def spec_of(extractor: Extractor) -> dict[str, Any]:
    """`{"name", "settings"}`. A user's own extractor is named by its class path."""
    path = f"{type(extractor).__module__}.{type(extractor).__qualname__}"
    names = {known: name for name, known in BUILT_IN.items()}
    return {"name": names.get(path, path), "settings": extractor.settings()}


def import_extractor(class_path: str) -> type[Extractor]:
    """Import a class that the user named."""
    module, _, name = class_path.rpartition(".")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"cannot import {class_path} ({error}); give module.Class, with the module on PYTHONPATH"
        ) from None
    if not (isinstance(found, type) and issubclass(found, Extractor)):
        raise InputError(f"{class_path} is no extractor; derive it from fsodcg.extractors.Extractor")
    return found


def from_spec(spec: dict[str, Any], trusted: str | None = None) -> Extractor:
    """Build what `spec_of` described. `trusted` is the class path that the user named, if any."""
    class_path = trusted or BUILT_IN.get(spec["name"])
    if class_path is None:
        raise InputError(
            f"this model needs the extractor {spec['name']!r}, and a file alone never makes fsodcg import code; "
            "if you trust that class, name it with --extractor (in Python: extractor=)"
        )
    return import_extractor(class_path)(**spec["settings"])
