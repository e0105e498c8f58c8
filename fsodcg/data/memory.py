"""A data set from Python objects, checked as files are."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fsodcg.data.cleaning import Located, build_dataset
from fsodcg.data.dataset import Dataset
from fsodcg.data.entries import Box, Entry, Labels
from fsodcg.data.images import ImageInfo, inspect_image, load_image, to_numpy
from fsodcg.errors import InputError


def from_memory(items: Iterable[Any]) -> Dataset:
    """Read `(image, boxes, labels)` tuples, or dicts with those keys.

    `boxes` are `xyxy` pixels of the upright image. `labels` is a name for each box, or one name for all.
    """
    located = [_locate(item, f"example {number}") for number, item in enumerate(items, 1)]
    if not located:
        raise InputError("no examples were given; give at least one (image, boxes, labels)")
    return build_dataset(located, Labels())


def _locate(item: Any, place: str) -> Located:
    try:
        image, boxes, names = [item[key] for key in ("image", "boxes", "labels")] if isinstance(item, Mapping) else item
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{place} is not (image, boxes, labels); give a list of such tuples or dicts") from None
    entry = Entry(Path(place), boxes=_boxes(boxes, names, place))
    if isinstance(image, str | os.PathLike):
        return entry, Path(image), inspect_image(Path(image))
    picture = load_image(image)
    return entry, picture, ImageInfo(picture.size)


def _boxes(boxes: Any, names: Any, place: str) -> list[Box]:
    try:
        rows = np.atleast_2d(to_numpy(boxes)).astype(np.float64)
        corners = (
            [(float(x1), float(y1), float(x2), float(y2)) for x1, y1, x2, y2 in rows.tolist()] if rows.size else []
        )
    except (TypeError, ValueError):
        raise InputError(f"{place}: the boxes are not rows of four numbers; give [[x1, y1, x2, y2], ...]") from None
    names = [names] * len(corners) if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if len(names) != len(corners):
        raise InputError(
            f"{place} has {len(corners)} boxes and {len(names)} labels; give one name a box, or one for all"
        )
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{place}: the labels are not text; give class names, such as 'cat'")
    return [
        Box(str(name), box, f"box {number}") for number, (name, box) in enumerate(zip(names, corners, strict=True), 1)
    ]
