"""The one place that lists folders and finds the image that a label file means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from fsodcg.data.entries import Entry, some
from fsodcg.errors import InputError

IMAGE_SUFFIXES = {
    f".{suffix}"
    for suffix in [
        "jpg",
        "jpeg",
        "jpe",
        "jfif",
        "mpo",
        "png",
        "bmp",
        "gif",
        "tif",
        "tiff",
        "webp",
        "avif",
        "jp2",
        "pgm",
        "ppm",
        "heic",
        "heif",
    ]
}
_IMAGE_FOLDER = re.compile(r"(jpeg|png)?_?(images?|imgs?|photos?|pictures?)|obj_\w+_data", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r".*(label|annot|xml|json|txt).*|anns?|yolo|voc|coco|shots", re.IGNORECASE)
# Masks and previews carry the names of the photos that they were made from.
_DERIVED_FOLDER = re.compile(r"segmentation(class|object)\w*|masks?|.*visuali[sz]ations?", re.IGNORECASE)


def walk(folder: Path, deep: bool = True) -> Iterator[Path]:
    """Yield a folder's files in a fixed order, without the ones that operating systems hide there."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # a link back up
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if deep and not _hidden(name))
        base = Path(parent)
        yield from (base / name for name in sorted(names) if not _hidden(name))


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def is_photo(path: Path) -> bool:
    return is_image(path) and not _DERIVED_FOLDER.fullmatch(path.parent.name)


def folded(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def stem_of(name: str) -> str:
    """The key that an image and its label file share, from a name or path written on any system."""
    last = _parts(name)[-1]
    stem, dot, suffix = last.rpartition(".")
    return stem if dot + suffix in IMAGE_SUFFIXES else last


class ImageFinder:
    """Looks in the likeliest folders first. Each is listed once, so the cost is linear in the images."""

    def __init__(self, root: Path, images: Path | None) -> None:
        self.root, self.images = root, images
        self._places: dict[Path, list[tuple[tuple[Path, ...], bool]]] = {}
        self._listings: dict[tuple[tuple[Path, ...], bool], dict[str, list[Path]]] = {}

    def find(self, entry: Entry) -> Path | None:
        # Renaming a pair of files leaves the old name inside the label file, so the file's own name comes first.
        names = [entry.source.stem] * entry.sidecar + [entry.name, unquote(entry.name)]
        for name in filter(None, names):
            for place in self._places_for(entry):
                if matches := self._listing(*place).get(stem_of(name)):
                    return _choose(matches, entry)
        if entry.name and not self.images:
            written = entry.source.parent / entry.name.replace("\\", "/")
            if os.path.isfile(written):  # noqa: PTH113 (unlike Path's, it takes any string)
                return written
        return None

    def _places_for(self, entry: Entry) -> list[tuple[tuple[Path, ...], bool]]:
        """Groups of folders, best first, each with whether to look in their subfolders."""
        key = entry.source.parent if entry.sidecar else entry.source
        if key not in self._places:
            self._places[key] = [((self.images,), True)] if self.images else self._usual_places(entry)
        return self._places[key]

    def _usual_places(self, entry: Entry) -> list[tuple[tuple[Path, ...], bool]]:
        home = entry.source.parent
        twins = _twins(home)
        if entry.sidecar and twins:  # looking further could find another split's image of the same name
            return [((home,), False), (twins, False), (twins, True)]
        words = _words(entry.source.stem)
        around = [home, *home.parents[:2]]
        named = [
            tuple(sub for sub in _subfolders(folder) if _IMAGE_FOLDER.fullmatch(sub.name) or folded(sub.name) in words)
            for folder in around
        ]
        beside = [named[0], (home,)] if home != self.root and named[0] else [named[0], (home,), *named[1:]]
        wider = [home.parent] if _LABEL_FOLDER.fullmatch(home.name) else []
        places = [(group, True) for group in (*beside, tuple(wider), (self.root,))]
        return [((home,), False), *places] if entry.sidecar else [*places[1:2], *places[2:]]

    def _listing(self, folders: tuple[Path, ...], deep: bool) -> dict[str, list[Path]]:
        if (folders, deep) not in self._listings:
            listing = self._listings[folders, deep] = defaultdict(list)
            for path in (path for folder in folders for path in walk(folder, deep) if is_image(path)):
                listing[stem_of(path.name)].append(path)
        return self._listings[folders, deep]


def _choose(matches: list[Path], entry: Entry) -> Path:
    """Tell images of one stem apart by the path that the file gives, then by where that file lies."""
    if len(matches) == 1:
        return matches[0]
    written = _parts(entry.name)[::-1]
    context = {*map(folded, entry.source.parent.parts), *_words(entry.source.stem)}

    def fit(path: Path) -> tuple[bool, int, bool, bool, int]:
        shared = len(os.path.commonprefix([written, _parts(str(path))[::-1]]))  # type: ignore[arg-type]
        exact = entry.name.endswith(path.name) or path.stem == entry.source.stem
        foreign = sum(folded(part) not in context for part in path.parent.parts)
        return is_photo(path), shared, exact, path.name == entry.source.stem, -foreign

    best = max(map(fit, matches))
    tied = {path.resolve(): path for path in matches if fit(path) == best}
    if len(tied) > 1:
        raise InputError(
            f"{entry}: {len(tied)} images match ({some([*tied.values()])}); "
            "remove or rename the others, or give the right folder with --images"
        )
    return next(iter(tied.values()))


def _twins(home: Path) -> tuple[Path, ...]:
    """The folders that mirror a label folder: `images/train` for `labels/train`."""
    for folder in (home, *home.parents[:2]):
        if _LABEL_FOLDER.fullmatch(folder.name):
            mirrors = (
                sub / home.relative_to(folder)
                for sub in _subfolders(folder.parent)
                if _IMAGE_FOLDER.fullmatch(sub.name)
            )
            if twins := tuple(mirror for mirror in mirrors if mirror.is_dir()):
                return twins
    return ()


def _subfolders(folder: Path) -> Iterable[Path]:
    _, names, _ = next(os.walk(folder), ("", [], []))
    return (folder / name for name in sorted(names))


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _parts(name: str) -> list[str]:
    return folded(name).strip().replace("\\", "/").split("/")


def _words(name: str) -> set[str]:
    return {folded(name), *re.split(r"[\W_]+", folded(name))}
