"""The one place where boxes are checked against their image: mended, dropped or refused."""

import math
import unicodedata
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image

from fsodcg.data.dataset import Dataset, Sample
from fsodcg.data.entries import Box, Corners, Entry, Labels, Problems, some
from fsodcg.data.images import ImageInfo
from fsodcg.data.text import class_name
from fsodcg.errors import InputError

ROUNDING = 0.05  # pixels past the edge that are left alone, so that scores equal pycocotools'
A_LITTLE = 0.02  # of the image's side: a slip of the hand
FAR = 0.1  # of the image's side: perhaps another coordinate system

Located = tuple[Entry, Path | Image.Image, ImageInfo]


def build_dataset(located: list[Located], labels: Labels) -> Dataset:
    """Clean the boxes of entries whose images are known."""
    problems = labels.problems
    for entry, _, info in located:
        _to_pixels(entry, info.size)
    _refuse_other_coordinates(located)
    ids = [entry.id for entry, _, _ in located]
    if None in ids or len(set(ids)) < len(ids):
        if any(id is not None for id in ids):
            problems.note("image ids repeat or are missing, so the images were numbered from 1", located[0][0].source)
        ids = [*range(1, len(ids) + 1)]
    samples = [_sample(id, *item, problems) for id, item in zip(ids, located, strict=True) if id is not None]
    categories = _categories(labels.categories, {label for sample in samples for label in sample.labels})
    _note_similar_names(list(categories), problems)
    return Dataset(samples, categories, labels.parents, problems.lines())


def _to_pixels(entry: Entry, size: tuple[int, int]) -> None:
    for index, box in enumerate(entry.boxes if entry.relative else []):
        # Rounded, so that six decimals of a fraction give back whole pixels.
        x1, y1, x2, y2 = (round(value * side, 2) for value, side in zip(box.corners, size * 2, strict=True))
        entry.boxes[index] = box._replace(corners=(x1, y1, x2, y2))


def _sample(id: int | str, entry: Entry, image: Path | Image.Image, info: ImageInfo, problems: Problems) -> Sample:
    if info.cut:
        problems.note("the image is truncated (it lacks its last bytes) but was read", image)
    if entry.size and entry.size != info.size:
        sizes = "{} says {}×{}, the image is {}×{}".format(entry, *entry.size, *info.size)
        turned = info.sideways and entry.size == info.size[::-1]
        what = "ignores EXIF rotation" if turned else "is wrong (are these another image's labels?)"
        problems.note(f"the declared size {what}; boxes were read as pixels of the upright image", sizes)
    boxes = [kept for box in entry.boxes if (kept := _clean(box, entry, info, problems))]
    if len({box[:2] for box in boxes}) < len(boxes):
        problems.note("the same box is given twice; both were kept", entry)
    return Sample(
        id,
        image,
        info.size,
        np.array([box.corners for box in boxes], dtype=np.float64).reshape(-1, 4),
        tuple(box.label for box in boxes),
        np.array([box.crowd for box in boxes], dtype=np.bool_),
        np.array([box.area for box in boxes], dtype=np.float64),
    )


def _clean(box: Box, entry: Entry, info: ImageInfo, problems: Problems) -> Box | None:
    def note(what: str) -> None:
        problems.note(what, f"{entry}, {box.place}")

    width, height = info.size
    x1, y1, x2, y2 = box.corners
    label = class_name(box.label)
    if "\N{REPLACEMENT CHARACTER}" in label:
        raise InputError(f'{entry}, {box.place}: the class name "{label}" is not UTF-8; save its file as UTF-8')
    if label and label != box.label:
        problems.note("removed stray spaces from a class name", repr(box.label))
    if not label:
        note("dropped a box with no class name")
        return None
    if not math.isfinite(x1 + y1 + x2 + y2):
        note("dropped a box whose corners are not finite numbers")
        return None
    if x1 > x2 or y1 > y2:
        note("put swapped corners in order")
        (x1, x2), (y1, y2) = sorted((x1, x2)), sorted((y1, y2))
    if x1 == x2 or y1 == y2:
        note("dropped a box with no area (a point or a line)")
        return None
    area = box.area
    if min(x1, y1, width - x2, height - y2) < -ROUNDING:
        past = _overshoot((x1, y1, x2, y2), info.size)
        if _fits_only_sideways((x1, y1, x2, y2), info):
            raise InputError(
                f"{entry}, {box.place}: the box fits the image only if its EXIF rotation is ignored; "
                "label the upright image again, or remove the orientation tag from the image"
            )
        x1, y1, x2, y2, area = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height), None
        if x1 >= x2 or y1 >= y2:
            note("dropped a box that lies outside its image")
            return None
        note(f"clipped a box that runs {'far ' if past > FAR else ''}past the edge of its image")
    if area is None or not 0 < area < math.inf:
        area = (x2 - x1) * (y2 - y1)
    return Box(label, (x1, y1, x2, y2), box.place, box.crowd, area)


def _overshoot(corners: Corners, size: tuple[int, int]) -> float:
    """How far a box runs past the image, as a share of the image's side."""
    (x1, y1, x2, y2), (width, height) = corners, size
    return max(-x1 / width, -y1 / height, x2 / width - 1, y2 / height - 1)


def _fits_only_sideways(corners: Corners, info: ImageInfo) -> bool:
    return info.sideways and _overshoot(corners, info.size[::-1]) <= A_LITTLE < _overshoot(corners, info.size)


def _refuse_other_coordinates(located: list[Located]) -> None:
    """One stray box is a slip. Many mean that the numbers are not what the format says they are."""
    total, far, tiny = 0, [], []
    for entry, _, info in located:
        total += len(entry.boxes)
        for box in entry.boxes:
            if FAR < _overshoot(box.corners, info.size) < math.inf and not _fits_only_sideways(box.corners, info):
                far.append(f"{entry}, {box.place}")
            elif max(box.corners) <= 1 + A_LITTLE and any(value % 1 for value in box.corners):
                tiny.append(f"{entry}, {box.place}")
    if tiny and len(tiny) > total / 2:
        raise InputError(f"{some(tiny, 1)}: the corners are fractions of the image; give them in pixels")
    if far and (len(far) == total or len(far) > max(2, total / 3)):
        raise InputError(
            f"{some(far, 1)}: {len(far)} of {total} boxes run far outside their images; check that the images were "
            "not resized after labelling, and that corners and widths are not mixed up"
        )


def _categories(declared: dict[str, int | str], used: set[str]) -> dict[str, int | str]:
    """Keep the files' own ids if they name each class once; otherwise count from 1."""
    if used <= declared.keys() and len(set(declared.values())) == len(declared):
        return declared
    return {name: id for id, name in enumerate(sorted(used | declared.keys()), 1)}


def _note_similar_names(names: list[str], problems: Problems) -> None:
    alike = defaultdict(list)
    for name in names:
        plain = unicodedata.normalize("NFKC", name).casefold()
        alike["".join(plain.replace("_", " ").split())].append(f'"{name}"')
    for group in alike.values():
        if len(group) > 1:
            problems.note("class names differ only by case or spaces, and were kept apart", " and ".join(group))
