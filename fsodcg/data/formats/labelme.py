"""LabelMe JSON, which AnyLabeling writes too: one file an image, with shapes of many kinds."""

import base64
import io
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from fsodcg.data.entries import Box, Corners, Entry, Labels, centred, enclose
from fsodcg.data.images import load_image
from fsodcg.data.text import Parsing, declared_size, is_set, read_json

_NO_AREA = ("point", "points", "line", "linestrip")


def recognises(file: Path, text: str) -> bool:
    return file.suffix.lower() == ".json" and bool(re.search(r'"shapes"\s*:', text))


def read(files: list[Path], labels: Labels) -> None:
    for file in files:
        with Parsing(file, "LabelMe") as at:
            _read_file(read_json(file), at, labels)


def _read_file(content: dict[str, Any], at: Parsing, labels: Labels) -> None:
    size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
    embedded = partial(_embedded, at.file) if content.get("imageData") else None
    entry = Entry(at.file, str(content.get("imagePath") or ""), size=size, embedded=embedded)
    labels.entries.append(entry)
    groups = set()
    for number, shape in enumerate(content["shapes"] or [], 1):
        at.place = f"shape {number}"
        if shape.get("shape_type") in _NO_AREA or not shape["points"]:
            labels.problems.note("dropped a shape that is a point or a line", at)
            continue
        label = "" if shape["label"] is None else str(shape["label"])
        entry.boxes.append(Box(label, _corners(shape), at.place, is_set(shape.get("difficult"))))
        # Some people group the pieces of one object, others everything of a kind, so pieces are not joined.
        if (group := (label, shape.get("group_id"))) in groups and group[1] is not None:
            labels.problems.note("shapes with one label and group_id were kept as separate boxes", at.file)
        groups.add(group)


def _corners(shape: dict[str, Any]) -> Corners:
    points = [(float(x), float(y)) for x, y in shape["points"]]
    if shape.get("shape_type") == "circle":
        centre, rim = points
        diameter = 2 * math.dist(centre, rim)
        return centred(*centre, diameter, diameter)
    return enclose(*zip(*points, strict=True))


def _embedded(file: Path) -> Image.Image:
    """Read again on demand: most files have their image beside them, and the copies would fill the memory."""
    with Parsing(file, "LabelMe"):
        return load_image(io.BytesIO(base64.b64decode(read_json(file)["imageData"])))
