"""Reading and checking a model file's header. Nothing here needs torch."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from fsodcg.errors import InputError

KEY = "fsodcg"
VERSION = 1


def read_header(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path}: no such model file; make one with `fsodcg teach`")
    try:
        with safe_open(path, "np") as file:
            metadata = file.metadata() or {}
    except SafetensorError:
        with path.open("rb") as stream:
            start = stream.read(64)
        if len(start) < 9 or (start[8:9] == b"{" and start[4:8] == bytes(4)):
            raise InputError(f"{path} is cut short or damaged; copy the whole model again") from None
        metadata = {}
    if KEY not in metadata:
        raise InputError(f"{path} is not an fsodcg model; give a file that `fsodcg teach` wrote")
    try:
        header = json.loads(metadata[KEY])
        newer = header["format_version"] > VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged: its header cannot be read; copy the model again") from None
    if newer:
        raise InputError(
            f"{path} has format version {header['format_version']}, newer than the {VERSION} that this fsodcg reads; "
            "upgrade fsodcg"
        )
    return header


def summarise(header: dict[str, Any]) -> dict[str, Any]:
    """What `fsodcg info` shows."""
    counts = Counter((shot["label"], shot["kind"]) for shot in header["shots"])
    classes = {
        name: {
            "shots": counts[name, "object"],
            "corrections": counts[name, "false"],
            "parent": header["parents"].get(name),
            "tile": lesson["tile"] or None,
        }
        for lesson in header["lessons"]
        for name in lesson["classes"]
    }
    shown = ("format_version", "extractor", "base", "base_classes")
    return {**{key: header[key] for key in shown}, "classes": classes}
