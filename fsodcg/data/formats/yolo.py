"""YOLO text: one file an image, one row a box, in fractions of the image."""

import math
import re
from pathlib import Path

from fsodcg.data.entries import Box, Corners, Entry, Labels, centred, enclose
from fsodcg.data.formats.yolo_names import Names, find_names
from fsodcg.data.text import Parsing, read_text
from fsodcg.errors import InputError

_ROW = re.compile(
    r"^[ \t]*-?[\d.]+(?:[ \t,;]+[-+]?(?:[\d.]+(?:e[-+]?\d+)?|nan|inf)\b){3}", re.IGNORECASE | re.MULTILINE
)
_MAX_FRACTION = 1.5  # a box may run past the edge, but a larger number is in pixels


def recognises(file: Path, text: str) -> bool:
    return file.suffix.lower() == ".txt" and bool(_ROW.search(text[:2000].replace("\r", "\n")))


def read(files: list[Path], labels: Labels) -> None:
    names: dict[Path, Names] = {}
    for file in files:
        if file.parent not in names:
            names[file.parent] = find_names(file.parent, labels)
        with Parsing(file, "YOLO") as at:
            _read_file(names[file.parent], at, labels)


def _read_file(names: Names, at: Parsing, labels: Labels) -> None:
    entry = Entry(at.file, relative=True)
    labels.entries.append(entry)
    for number, line in enumerate(read_text(at.file).splitlines(), 1):
        at.place = f"line {number}"
        if cells := _cells(line):
            index, *values = map(float, cells)
            corners = _corners(values, names.keypoints, str(at), labels)
            entry.boxes.append(Box(names.of(index, str(at)), corners, at.place))


def _cells(line: str) -> list[str]:
    """Commas part the numbers if these have points, and mark decimals otherwise."""
    row = line.partition("#")[0].replace(";", " ")
    return row.replace(",", " " if "." in row or len(row.split()) < 2 or ", " in row else ".").split()


def _corners(values: list[float], keypoints: bool, place: str, labels: Labels) -> Corners:
    if len(values) < 4:
        raise ValueError("a row needs a class, centre x, centre y, width and height")
    visibility = set(values[6::3])
    if keypoints or (len(values) % 3 == 1 and 2 in visibility and visibility <= {0, 1, 2}):
        values = values[:4]
    elif len(values) % 2:
        labels.problems.note("ignored a last column, taken for a score or a track id", place)
        values = values[:-1]
    if any(_MAX_FRACTION < abs(value) < math.inf for value in values):
        raise InputError(
            f"{place}: {max(values, key=abs):g} is a pixel value, but YOLO takes fractions from 0 to 1; "
            "divide by the image's width and height"
        )
    return centred(*values) if len(values) == 4 else enclose(values[::2], values[1::2])
