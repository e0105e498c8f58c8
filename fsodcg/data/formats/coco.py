"""COCO JSON: one file that lists images, categories and `xywh` boxes."""

import re
from pathlib import Path
from typing import Any

from fsodcg.data.entries import Box, Corners, Entry, Labels, enclose, rotate, some
from fsodcg.data.text import Parsing, class_name, declared_size, is_set, read_json
from fsodcg.errors import InputError

_LISTS = re.compile(r'"(images|annotations)"\s*:\s*\[')


def recognises(file: Path, text: str) -> bool:
    return file.suffix.lower() == ".json" and not re.match(r"\s*\[", text) and bool(_LISTS.search(text))


def read(files: list[Path], labels: Labels) -> None:
    for file in files:
        with Parsing(file, "COCO") as at:
            _read_file(read_json(file), at, labels)


def _read_file(content: dict[str, Any], at: Parsing, labels: Labels) -> None:
    categories, entries = _by_id(at.file, content["categories"], "name"), _read_images(at.file, content["images"])
    names = {key: "" if category["name"] is None else str(category["name"]) for key, category in categories.items()}
    labels.entries += entries.values()
    used = set()
    for number, annotation in enumerate(content.get("annotations") or [], 1):
        at.place = f"annotation {number}"
        entry, key = entries.get(_key(annotation["image_id"])), _key(annotation["category_id"])
        if key not in names:
            raise InputError(
                f"{at}: category_id {key} is not among the categories ({some([*names], 10)}); "
                "add it, or check whether the ids count from 0 or from 1"
            )
        used.add(key)
        if annotation.get("id") == 0:
            labels.problems.note("annotation ids start at 0, which is fine here but misleads pycocotools", at.file)
        if entry is None:
            labels.problems.note("dropped a box whose image_id is not among the images", at)
        elif (corners := _corners(annotation)) is None:
            labels.problems.note("dropped an annotation that has no box or polygon", at)
        else:
            area = annotation["area"] if isinstance(annotation.get("area"), (int, float)) else None
            entry.boxes.append(Box(names[key], corners, at.place, is_set(annotation.get("iscrowd")), area))
    _declare(categories, used, labels)


def _declare(categories: dict[str, dict[str, Any]], used: set[str], labels: Labels) -> None:
    ids: dict[str, str] = {}
    for key, category in categories.items():
        name = class_name(category["name"])
        if key in used and ids.get(name) in used:
            labels.problems.note("two categories have one name, and were merged", f'"{name}"')
        elif key in used or name not in ids:  # Roboflow's unused root may be named like a class
            ids[name] = key
    for name, key in ids.items():
        labels.categories.setdefault(name, categories[key]["id"])
        if (parent := categories[key].get("supercategory")) not in (None, "", "none"):
            labels.parents[name] = str(parent)


def _read_images(file: Path, images: list[dict[str, Any]]) -> dict[str, Entry]:
    return {
        key: Entry(
            file,
            image["file_name"].strip(),
            size=declared_size(image.get("width"), image.get("height")),
            id=image["id"] if isinstance(image["id"], int | str) else key,
            sidecar=False,
        )
        for key, image in _by_id(file, images, "file_name").items()
    }


def _by_id(file: Path, items: list[dict[str, Any]], name: str) -> dict[str, dict[str, Any]]:
    """Index a list, which may repeat an item (TFA's shot files do) but may not give one id to two."""
    found: dict[str, dict[str, Any]] = {}
    for item in items:
        first = found.setdefault(_key(item["id"]), item)
        if first[name] != item[name]:
            raise InputError(
                f"{file}: {first[name]} and {item[name]} have the same id, {item['id']}; give each its own"
            )
    return found


def _corners(annotation: dict[str, Any]) -> Corners | None:
    if annotation.get("bbox"):
        x, y, width, height = map(float, annotation["bbox"])
        attributes = annotation.get("attributes")  # where CVAT keeps the angle of a turned box
        degrees = attributes.get("rotation") if isinstance(attributes, dict) else 0
        return rotate((x, y, x + width, y + height), float(degrees or 0))
    outlines = annotation.get("segmentation")
    if isinstance(outlines, list) and (points := [float(value) for outline in outlines for value in outline]):
        return enclose(points[::2], points[1::2])
    return None


def _key(id: object) -> str:
    """One file may write an id as 3, 3.0 and "3"."""
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)
