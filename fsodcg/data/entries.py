"""What label files say, before anything is checked against the images."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from PIL import Image

Corners = tuple[float, float, float, float]


class Box(NamedTuple):
    label: str
    corners: Corners
    place: str  # where in its file, such as "line 3"
    crowd: bool = False
    area: float | None = None


@dataclass
class Entry:
    """One image's labels."""

    source: Path  # the label file
    name: str = ""  # the image, as that file calls it
    boxes: list[Box] = field(default_factory=list)
    size: tuple[int, int] | None = None  # as declared
    id: int | str | None = None
    sidecar: bool = True  # the file labels one image and is named after it
    relative: bool = False  # corners are fractions of the image
    embedded: Callable[[], Image.Image] | None = None  # loads the file's own copy of the image

    def __str__(self) -> str:
        return str(self.source) if self.sidecar else f"{self.source}, image {self.name}"


class Problems:
    """Oddities, gathered by kind so that a thousand of one kind make one line."""

    SHOWN = 10

    def __init__(self) -> None:
        self.places: dict[str, dict[str, None]] = defaultdict(dict)  # each an ordered set

    def note(self, what: str, place: object) -> None:
        self.places[what][str(place)] = None

    def lines(self) -> list[str]:
        return [f"{what}: {some([*places], self.SHOWN)}" for what, places in self.places.items()]


@dataclass
class Labels:
    """Everything that the label files of one data set say. Each format's `read` adds to it."""

    entries: list[Entry] = field(default_factory=list)
    categories: dict[str, int | str] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)
    problems: Problems = field(default_factory=Problems)


def some(items: Sequence[object], shown: int = 3) -> str:
    """List the first items, and count the rest."""
    rest = f" and {len(items) - shown} more" if len(items) > shown else ""
    return "; ".join(map(str, items[:shown])) + rest


def enclose(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    """Return the smallest box that holds the points."""
    spoilt = 0 * (sum(xs) + sum(ys))  # min and max would skip a NaN
    return min(xs) + spoilt, min(ys), max(xs), max(ys)


def rotate(corners: Corners, degrees: float) -> Corners:
    """Return the smallest upright box that holds this one, turned about its centre."""
    if not degrees:
        return corners
    x1, y1, x2, y2 = corners
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = x2 - x1, y2 - y1
    return centred((x1 + x2) / 2, (y1 + y2) / 2, width * cos + height * sin, width * sin + height * cos)


def centred(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2
