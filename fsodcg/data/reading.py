"""A path becomes a data set: read its labels, pair them with images, clean the boxes."""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fsodcg.data.cleaning import Located, build_dataset
from fsodcg.data.dataset import Dataset
from fsodcg.data.discovery import data_root, read_labels
from fsodcg.data.entries import Entry, Labels, Problems, some
from fsodcg.data.images import ImageInfo, inspect_image
from fsodcg.data.locating import ImageFinder, folded, is_photo, shared_start, stem_of, walk
from fsodcg.errors import InputError

_MISSING = "left out labels whose image is missing"
_UNREADABLE = "left out an unreadable image"


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Reading makes millions of objects and no cycles. Searching them for some costs full COCO several seconds."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_collector_paused()
def read_dataset(path: Path | str, images: Path | str | None = None, inspect: bool = True) -> Dataset:
    """Read COCO, Pascal VOC, YOLO or LabelMe labels from a file or a folder.

    `images` is the folder of images, if it is not in a usual place. Without `inspect`, an image whose size the labels
    declare is not opened, and stays in the data set even if it is missing.
    """
    path = data_root(_existing(path))
    images = _existing(images) if images else None
    labels = read_labels(path, images)
    finder = ImageFinder(path if path.is_dir() else path.parent, images)
    pairs = _pair(labels, finder, inspect)
    located = [item for entry, image in pairs if (item := _open(entry, image, inspect, labels.problems))]
    if not located:
        if unreadable := labels.problems.places.get(_UNREADABLE):
            raise InputError(next(iter(unreadable)))
        if not any(entry.name or entry.boxes for entry in labels.entries):
            raise InputError(f"{path}: the labels are empty; export them again")
        raise InputError(f"{path}: no image was found (for {some(labels.entries, 1)}); give their folder with --images")
    if path.is_dir():
        _note_extent(path, pairs, labels.problems)
    return build_dataset(located, labels)


def _existing(name: Path | str) -> Path:
    path = Path(name).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or folder; check the path")
    return (
        path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    )  # a linked file's images lie by the link


def _pair(labels: Labels, finder: ImageFinder, inspect: bool) -> list[tuple[Entry, Path | None]]:
    pairs, claims = [], defaultdict(list)
    for entry in labels.entries:
        image = finder.find(entry)
        if image is None and entry.size and not (inspect or entry.sidecar):
            image = finder.as_written(entry)
        pairs.append((entry, image))
        claims[image].append(entry)
    losers = {
        id(loser)
        for image, entries in claims.items()
        if image and len(entries) > 1
        for loser in _settle(image, entries, labels.problems)
    }
    return [(entry, image) for entry, image in pairs if id(entry) not in losers]


def _settle(image: Path, entries: list[Entry], problems: Problems) -> list[Entry]:
    """Return the entries to drop, of several that lead to one image."""

    def claim(entry: Entry) -> tuple[bool, int, int]:
        written = Path(entry.name.replace("\\", "/")).parts
        named = stem_of(entry.source.stem if entry.sidecar else entry.name) == stem_of(image.name)
        tail = 0 if entry.sidecar else shared_start(written[::-1], image.parts[::-1])
        return named, shared_start(entry.source.parts, image.parts), tail

    first, *others = sorted(entries, key=claim, reverse=True)
    dropped = []
    for other in others:
        if claim(other) < claim(first) or first.sidecar != other.sidecar:
            problems.note("left out labels whose image belongs to another label file", other)
        elif (other.source, other.name) == (first.source, first.name):
            problems.note("an image is listed twice; both were kept", other)
            continue
        elif sorted(box[:2] for box in other.boxes) == sorted(box[:2] for box in first.boxes):
            problems.note("ignored a second copy of an image's labels", other)
        else:
            raise InputError(f"{image} is labelled differently by {first} and by {other}; give only one of them")
        dropped.append(other)
    return dropped


def _open(entry: Entry, image: Path | None, inspect: bool, problems: Problems) -> Located | None:
    try:
        if image:
            if entry.name and not folded(entry.name).endswith(folded(image.name)):
                problems.note("the image name in the labels is stale or incomplete", f"{entry} goes with {image.name}")
            return entry, image, ImageInfo(entry.size) if entry.size and not inspect else inspect_image(image)
        if entry.embedded:
            picture = entry.embedded()
            return entry, picture, ImageInfo(picture.size)
        problems.note(_MISSING, entry)
    except InputError as error:
        problems.note(_UNREADABLE, error if image else f"{entry}: {error}")
    return None


def _note_extent(root: Path, pairs: list[tuple[Entry, Path | None]], problems: Problems) -> None:
    """Say what a folder's labels leave out, and whether they mix training and test images."""
    labelled = {image for _, image in pairs}
    homes = {image.parent for entry, image in pairs if image and entry.sidecar}
    for file in sorted({*walk(root), *(file for home in homes for file in walk(home, deep=False))} - labelled):
        if is_photo(file):
            problems.note("left out an image that has no labels", file)
    parts = sorted({entry.source.parent if entry.sidecar else entry.source for entry, _ in pairs})
    for part in parts if len(parts) > 1 else []:
        problems.note("labels from several places were read as one data set", part.relative_to(root))
