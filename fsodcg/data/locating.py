"""The one place that lists folders and finds the image that a label file means."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from fsodcg.data.entries import Entry, some
from fsodcg.errors import InputError

_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|mpo|png|bmp|gif|tiff?|webp|avif|jp2|p[gp]m|hei[cf])$", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"(jpeg|png)?_?(images?|imgs?|photos?|pictures?)|obj_\w+_data", re.IGNORECASE)
_LABEL_FOLDER = re.compile(r".*(label|annot|xml|json|txt).*|anns?|yolo|voc|coco|shots", re.IGNORECASE)
_SPLIT = re.compile(r"(train|val|test)(ing|id|idation)?")
# Masks and previews carry the names of the photos that they were made from.
_DERIVED_FOLDER = re.compile(r"segmentation(class|object)\w*|masks?|.*visuali[sz]ations?", re.IGNORECASE)
# Label Studio puts a hash before the name of an upload, and a query before the name of a local file.
_TOOL_PREFIX = re.compile(r"^(.*\?d=|(.*[/\\])?[0-9a-f]{8}(-|__))")

_Place = tuple[tuple[Path, ...], bool]  # folders, and whether their subfolders count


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
    return bool(_IMAGE_SUFFIX.search(path.name))


def is_photo(path: Path) -> bool:
    return is_image(path) and not _DERIVED_FOLDER.fullmatch(path.parent.name)


def is_layout(folder: Path) -> bool:
    """Whether a folder is named like an inner part of a data set, such as `labels` or `train`."""
    return any(pattern.fullmatch(folder.name.lower()) for pattern in (_LABEL_FOLDER, _IMAGE_FOLDER, _SPLIT))


def folded(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()


def stem_of(name: str) -> str:
    """The key that an image and its label file share, from a name or path written on any system."""
    return _IMAGE_SUFFIX.sub("", _parts(name)[-1])


def shared_start(first: Iterable[str], second: Iterable[str]) -> int:
    """Count the leading parts that two paths have in common."""
    return len([*takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))])


def subfolders(folder: Path) -> list[Path]:
    _, names, _ = next(os.walk(folder), ("", [], []))
    return [folder / name for name in sorted(names)]


class ImageFinder:
    """Looks in the likeliest folders first. Each is listed once, so the cost is linear in the images."""

    def __init__(self, root: Path, images: Path | None) -> None:
        self.root, self.images = root, images
        self._places: dict[Path, list[_Place]] = {}
        self._listings: dict[_Place, dict[str, list[Path]]] = {}

    def find(self, entry: Entry) -> Path | None:
        # Renaming a pair of files leaves the old name inside the label file, so the file's own name comes first.
        own = [f"{entry.source.stem}.jpg", entry.source.stem] if entry.sidecar else []
        if found := self._search(own, entry):
            return found
        written = self.as_written(entry)
        if os.path.isfile(written):  # noqa: PTH113 (Path's own raises on a name that is too long)
            return written.parent.resolve() / written.name if ".." in entry.name else written
        name = unquote(entry.name or entry.source.stem)
        return self._search([entry.name, name, _TOOL_PREFIX.sub("", name)], entry)

    def as_written(self, entry: Entry) -> Path:
        """Where the image is if its label file is right."""
        name = entry.name.replace("\\", "/")
        return self.images / name.lstrip("./") if self.images else entry.source.parent / name

    def _search(self, names: list[str], entry: Entry) -> Path | None:
        for stem in map(stem_of, filter(None, dict.fromkeys(names))):
            for place in self._places_for(entry):
                if not (named := self._listing(place).get(stem)):
                    continue
                if matches := [path for path in named if self.images or not _in_other_split(path, entry.source)]:
                    return _choose(matches, entry)
        return None

    def _places_for(self, entry: Entry) -> list[_Place]:
        key = entry.source.parent if entry.sidecar else entry.source
        if key not in self._places:
            self._places[key] = [((self.images,), True)] if self.images else _usual_places(entry, self.root)
        return self._places[key]

    def _listing(self, place: _Place) -> dict[str, list[Path]]:
        if place not in self._listings:
            folders, deep = place
            listing = self._listings[place] = defaultdict(list)
            for path in (path for folder in folders for path in walk(folder, deep) if is_image(path)):
                listing[stem_of(path.name)].append(path)
        return self._listings[place]


def _usual_places(entry: Entry, root: Path) -> list[_Place]:
    home = entry.source.parent
    if entry.sidecar and (twins := _twins(home)):  # images further off that have these names are others
        return [((home,), False), (twins, False), ((home, *twins), True)]
    words = _words(entry.source.stem)  # instances_val2017.json names the folder val2017
    here, *above = (
        tuple(sub for sub in subfolders(folder) if _IMAGE_FOLDER.fullmatch(sub.name) or folded(sub.name) in words)
        for folder in (home, *home.parents[:2])
    )
    siblings = (home.parent,) if _LABEL_FOLDER.fullmatch(home.name) else ()
    return [((home,), False), *((group, True) for group in (here, (home,), *above, siblings, (root,)))]


def _choose(matches: list[Path], entry: Entry) -> Path:
    """Tell images of one stem apart by the path that the file gives, then by where that file lies."""
    if len(matches) == 1:
        return matches[0]
    written = _parts(entry.name)[::-1]
    context = {*map(folded, entry.source.parent.parts), *_words(entry.source.stem)}

    def fit(path: Path) -> tuple[bool, int, bool, bool, int]:
        shared = shared_start(written, _parts(str(path))[::-1])
        exact = entry.name.endswith(path.name) or path.stem == entry.source.stem
        near = len(context.intersection(map(folded, path.parent.parts)))
        return is_photo(path), shared, exact, path.name == entry.source.stem, near

    best = max(map(fit, matches))
    tied = {path.resolve(): path for path in matches if fit(path) == best}
    if len(tied) > 1:
        raise InputError(
            f"{entry}: {len(tied)} images match ({some([*tied.values()])}); "
            "remove or rename the others, or give the right folder with --images"
        )
    return next(iter(tied.values()))


def _in_other_split(image: Path, labels: Path) -> bool:
    ours, theirs = (
        {match[1] for part in path.parent.parts if (match := _SPLIT.fullmatch(part.lower()))}
        for path in (labels, image)
    )
    return bool(ours - theirs and theirs - ours)


def _twins(home: Path) -> tuple[Path, ...]:
    """The folders that mirror a label folder: `images/train` for `labels/train`."""
    for folder in (home, *home.parents[:2]):
        if _LABEL_FOLDER.fullmatch(folder.name):
            mirrors = (
                sub / home.relative_to(folder) for sub in subfolders(folder.parent) if _IMAGE_FOLDER.fullmatch(sub.name)
            )
            if twins := tuple(mirror for mirror in mirrors if mirror.is_dir()):
                return twins
    return ()


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _parts(name: str) -> list[str]:
    return folded(name).strip().replace("\\", "/").split("/")


def _words(name: str) -> set[str]:
    return {folded(name), *re.split(r"[\W_]+", folded(name))}
