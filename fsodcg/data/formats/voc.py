"""Pascal VOC XML: one file an image.

Corners are taken as written. The original data set counts pixels from 1, but the tools that write it today do not.
"""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from defusedxml import ElementTree

from fsodcg.data.entries import Box, Corners, Entry, Labels, enclose, rotate
from fsodcg.data.text import Parsing, declared_size, is_set, read_text


def recognises(file: Path, text: str) -> bool:
    return file.suffix.lower() == ".xml" and bool(re.search(r"<annotation[\s>/]", text, re.IGNORECASE))


def read(files: list[Path], labels: Labels) -> None:
    for file in files:
        with Parsing(file, "VOC XML") as at:
            _read_file(ElementTree.fromstring(read_text(file).lstrip()), at, labels)


def _read_file(root: Element, at: Parsing, labels: Labels) -> None:
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    entry = Entry(at.file, (root.findtext("filename") or root.findtext("path") or "").strip(), size=size)
    labels.entries.append(entry)
    for number, item in enumerate(root.iter("object"), 1):
        at.place = f"object {number}"
        if (corners := _corners(item)) is None or is_set(item.findtext("deleted")):
            labels.problems.note("dropped an object that has no box or is marked deleted", at)
        else:
            entry.boxes.append(Box(item.findtext("name", ""), corners, at.place, is_set(item.findtext("difficult"))))


def _corners(item: Element) -> Corners | None:
    """Only the object's own box counts: a person's head and hands are `part`s with boxes of their own."""
    if (box := item.find("bndbox")) is not None:
        values = {child.tag: child.text for child in box}
        x1, y1, x2, y2 = (_number(values[tag]) for tag in ("xmin", "ymin", "xmax", "ymax"))
        return rotate((x1, y1, x2, y2), _number(item.findtext("attributes/attribute[name='rotation']/value") or "0"))
    points = item.findall("polygon//*")
    xs, ys = ([_number(point.text) for point in points if re.fullmatch(rf"{axis}\d*", point.tag)] for axis in "xy")
    return enclose(xs, ys) if xs else None


def _number(text: str | None) -> float:
    if re.fullmatch(r"\s*[1-9]\d?,\d{3}\s*", text or ""):
        raise ValueError(f"the comma in {text} may mark decimals or thousands")
    return float((text or "").replace(",", "."))
