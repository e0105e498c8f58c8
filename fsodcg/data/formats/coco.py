"""COCO JSON: one file that lists images, categories and `xywh` boxes."""

from pathlib import Path
from typing import Any

from fsodcg.data.entries import Box, Corners, Entry, Labels, enclose
from fsodcg.data.text import declared_size, parsing
from fsodcg.errors import InputError


def read(file: Path, content: dict[str, Any], labels: Labels) -> None:
    with parsing(file, "COCO"):
        names = _read_categories(file, content["categories"], labels)
        entries = _read_images(file, content["images"])
        annotations = list(content.get("annotations") or [])
    labels.entries += entries.values()
    for number, annotation in enumerate(annotations, 1):
        place = f"annotation {number}"
        with parsing(f"{file}, {place}", "COCO"):
            entry, name = entries.get(_key(annotation["image_id"])), names.get(_key(annotation["category_id"]))
            if name is None:
                raise InputError(
                    f"{file}, {place}: category_id {annotation['category_id']} is not among the categories "
                    f"({', '.join(list(names)[:10])}); add it, or check whether the ids count from 0 or 1"
                )
            if entry is None:
                labels.problems.note("dropped a box whose image_id is not among the images", f"{file}, {place}")
            elif (corners := _corners(annotation)) is None:
                labels.problems.note("dropped an annotation that has no box or polygon", f"{file}, {place}")
            else:
                crowd = str(annotation.get("iscrowd")).lower() in ("1", "1.0", "true")
                area = annotation.get("area")
                entry.boxes.append(Box(name, corners, place, crowd, area if isinstance(area, int | float) else None))


def _read_categories(file: Path, categories: list[dict[str, Any]], labels: Labels) -> dict[str, str]:
    names: dict[str, str] = {}
    for category in categories:
        name = str(category["name"])
        if names.setdefault(_key(category["id"]), name) != name:
            raise InputError(f"{file}: two categories have the id {category['id']}; give each its own")
        labels.categories.setdefault(name, category["id"])
        if category.get("supercategory") not in (None, "", "none"):
            labels.parents[name] = str(category["supercategory"])
    return names


def _read_images(file: Path, images: list[dict[str, Any]]) -> dict[str, Entry]:
    entries: dict[str, Entry] = {}
    for image in images:
        name = str(image.get("file_name") or image.get("coco_url") or image["file_name"])
        size = declared_size(image.get("width"), image.get("height"))
        entry = Entry(file, name, size=size, id=image["id"], sidecar=False)
        if entries.setdefault(_key(image["id"]), entry).name != name:
            raise InputError(f"{file}: two images have the id {image['id']} (one is {name}); give each its own")
    return entries


def _corners(annotation: dict[str, Any]) -> Corners | None:
    if annotation.get("bbox"):
        x, y, width, height = map(float, annotation["bbox"])
        return x, y, x + width, y + height
    outlines = annotation.get("segmentation")
    if isinstance(outlines, list) and (points := [float(value) for outline in outlines for value in outline]):
        return enclose(points[::2], points[1::2])
    return None


def _key(id: object) -> str:
    """One file may write an id as 3, 3.0 and "3"."""
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)
