"""Which files under a path hold labels, and in what format."""

from collections import defaultdict
from pathlib import Path
from types import ModuleType

from fsodcg.data.entries import Labels, some
from fsodcg.data.formats import coco, empty, labelme, voc, yolo
from fsodcg.data.formats.yolo_names import holds_names
from fsodcg.data.locating import folded, is_image, stem_of, subfolders, walk
from fsodcg.data.text import read_text
from fsodcg.errors import InputError

# Where an image is labelled in two formats, the earlier one wins: it says more.
_FORMATS = (labelme, voc, coco, yolo, empty)
_SUFFIXES = (".json", ".xml", ".txt")
_GLANCE = 2_000_000  # characters at each end of a file that tell its format
_REMEDY = "give COCO JSON, Pascal VOC XML, YOLO or LabelMe labels, as a file or a folder"


def data_root(path: Path) -> Path:
    """A file that describes a YOLO data set stands for its folder."""
    describes = path.is_file() and (holds_names(path) or path.suffix == ".data")
    return path.parent if describes else path


def read_labels(path: Path, images: Path | None) -> Labels:
    """Read a label file, a list of images, or all the label files in a folder."""
    labels = Labels()
    if path.is_dir():
        files = _candidates(path)
    elif path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: not a label file; {'unpack it first' if path.suffix == '.zip' else _REMEDY}")
    elif path.suffix.lower() == ".txt" and not _format_of(path):
        files = _listed(path, images, labels)
    else:
        files = [path]
    by_format = defaultdict(list)
    for file in files:
        by_format[_format_of(file)].append(file)
    unknown = by_format.pop(None, [])
    if not by_format:
        seen = f" (not understood: {some([file.name for file in unknown])})" if unknown else ""
        raise InputError(f"{path}: no labels were found{seen}; {_REMEDY}")
    for format in _FORMATS:
        if format in by_format:
            format.read(_not_yet_labelled(by_format[format], labels), labels)
    _note_unknown(unknown, path, labels)
    return labels


def _candidates(folder: Path) -> list[Path]:
    return [file for file in walk(folder) if file.suffix.lower() in _SUFFIXES and not _in_image_sets(file, folder)]


def _in_image_sets(file: Path, folder: Path) -> bool:
    return "imagesets" in map(folded, file.parts[len(folder.parts) :])


def _format_of(file: Path) -> ModuleType | None:
    text = read_text(file)
    if len(text) > 2 * _GLANCE:
        text = text[:_GLANCE] + text[-_GLANCE:]
    return next((format for format in _FORMATS if format.recognises(file, text)), None)


def _not_yet_labelled(files: list[Path], labels: Labels) -> list[Path]:
    taken = {
        stem_of(entry.source.stem if entry.sidecar else entry.name): entry.source.suffix for entry in labels.entries
    }
    fresh = []
    for file in files:
        if taken.get(stem_of(file.stem), file.suffix) == file.suffix:
            fresh.append(file)
        else:
            labels.problems.note("ignored a file whose image is also labelled in another format", file)
    return fresh


def _note_unknown(files: list[Path], path: Path, labels: Labels) -> None:
    """Read-me files and lists are expected. A file that lies where labels lie, or is named after an image, is not."""
    if files:
        homes = {(entry.source.parent, entry.source.suffix) for entry in labels.entries if entry.sidecar}
        stems = {stem_of(file.name) for file in walk(path) if is_image(file)}
        for file in files:
            expected = holds_names(file) or file.name.startswith(("README", "notes."))
            if not expected and (
                file.suffix != ".txt" or (file.parent, ".txt") in homes or stem_of(file.stem) in stems
            ):
                labels.problems.note("ignored a file that is in no known label format", file)


def _listed(file: Path, images: Path | None, labels: Labels) -> list[Path]:
    """Return the label files of the images that a text file lists, one id or path a line."""
    by_stem = defaultdict(list)
    for folder in _devkit_annotations([*file.parents[:3], *((images, images.parent) if images else ())]) or [
        file.parent
    ]:
        for candidate in _candidates(folder):
            by_stem[stem_of(candidate.stem)].append(candidate)
    found: list[Path] = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        name, _, flag = line.strip().rpartition(" ")  # VOC's lists for one class flag the images that lack it with -1
        name = name.strip() if flag in ("1", "0") and name else line.strip()
        if not name or flag == "-1":
            continue
        if not (matches := by_stem[stem_of(name)]):
            labels.problems.note("left out a listed image that has no label file", f"{file}, line {number}")
        parts = set(folded(name).replace("\\", "/").split("/"))
        shared = [len(parts.intersection(map(folded, match.parts))) for match in matches]
        found += (match for match, count in zip(matches, shared, strict=True) if count == max(shared))
    return list(dict.fromkeys(found))


def _devkit_annotations(folders: list[Path]) -> list[Path]:
    for folder in folders:
        kits = [folder, *sorted(folder.glob("VOC20??")), *sorted(folder.glob("VOCdevkit/VOC20??"))]
        if found := [sub for kit in kits for sub in subfolders(kit) if folded(sub.name) == "annotations"]:
            return found
    return []
