"""Labelled images, as every reader returns them. Boxes are `xyxy` pixels of the upright image."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image


@dataclass(frozen=True, eq=False)
class Sample:
    """One image and its B boxes."""

    id: int | str
    image: Path | Image.Image
    size: tuple[int, int]  # width, height
    boxes: NDArray[np.float64]  # (B, 4)
    labels: tuple[str, ...]
    crowd: NDArray[np.bool_]  # (B,) never a shot; neither a hit nor a miss when scoring
    areas: NDArray[np.float64]  # (B,) the file's own figure, or the box's area


@dataclass(eq=False)
class Dataset:
    """Samples, with what their file said about the classes and what was odd in it."""

    samples: list[Sample]
    categories: dict[str, int | str]  # every declared name, with its id in the file
    parents: dict[str, str] = field(default_factory=dict)  # COCO's super-categories
    problems: list[str] = field(default_factory=list)
