"""Labelled images, as every reader returns them. Boxes are `xyxy` pixels of the upright image."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray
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

    def select(self, indices: ArrayLike) -> "Sample":
        """Return the same image with only the boxes that these indices, or this mask, pick."""
        picks = np.asarray(indices)
        rows = np.arange(len(self.labels))[picks] if picks.size else np.arange(0)
        labels = tuple(self.labels[row] for row in rows)
        return replace(self, boxes=self.boxes[rows], labels=labels, crowd=self.crowd[rows], areas=self.areas[rows])


@dataclass(eq=False)
class Dataset:
    """Samples, with what their file said about the classes and what was odd in it."""

    samples: list[Sample]
    categories: dict[str, int | str]  # every declared name, with its id in the file
    parents: dict[str, str] = field(default_factory=dict)  # COCO's super-categories
    problems: list[str] = field(default_factory=list)

    def counts(self) -> dict[str, int]:
        """Return the number of non-crowd boxes of each class that has any, in the order of `categories`."""
        found = Counter(
            label
            for sample in self.samples
            for label, crowd in zip(sample.labels, sample.crowd, strict=True)
            if not crowd
        )
        return {name: found[name] for name in (*self.categories, *found) if found[name]}
