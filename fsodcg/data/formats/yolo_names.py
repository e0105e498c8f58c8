"""The class names of YOLO labels, which lie in a file of their own somewhere nearby."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from fsodcg.data.entries import Labels
from fsodcg.data.locating import is_layout, subfolders, walk
from fsodcg.data.text import Parsing, class_name, read_text
from fsodcg.errors import InputError

_YAML = re.compile(r".*\.ya?ml", re.IGNORECASE)
_PLAIN = re.compile(
    r"(_|predefined_)?(class|classes|labels|names|class_?names|(class|label)_?list)\.txt|.*\.(names|labels)",
    re.IGNORECASE,
)
_ASIDE = ("data", "cfg", "config", "images")  # Darknet and LabelImg keep the names in these


@dataclass
class Names:
    file: Path | None = None
    by_index: dict[int, str] = field(default_factory=dict)
    keypoints: bool = False  # rows go on with a pose, not a polygon

    def of(self, index: float, place: str) -> str:
        if not index.is_integer() or index < 0:
            raise InputError(f"{place}: {index:g} is not a class number; start each row with one, counted from 0")
        if self.file and index not in self.by_index:
            raise InputError(
                f"{place}: class {index:g} is not among the {len(self.by_index)} names in {self.file}; "
                "add its name, or count the classes from 0"
            )
        return self.by_index.get(int(index), str(int(index)))


def holds_names(file: Path) -> bool:
    return bool(_YAML.fullmatch(file.name) or _PLAIN.fullmatch(file.name))


def find_names(home: Path, labels: Labels) -> Names:
    """Read the nearest list of names to a folder of label files, and declare its classes."""
    around = [home, *home.parents[:3]]
    aside = (sub for folder in around[:2] for sub in subfolders(folder) if sub.name.lower() in _ASIDE)
    for folder in (*around, *aside):
        files = sorted(filter(holds_names, walk(folder, deep=False)), key=_precedence)
        if found := [names for file in files if (names := _read(file, labels)).by_index]:
            first = found[0]
            if folder not in around or not all(map(is_layout, around[: around.index(folder)])):
                labels.problems.note("class names were taken from a file outside the labels' folder", first.file)
            for other in found[1:]:
                if other.by_index != first.by_index:
                    labels.problems.note(
                        "two files name the classes differently", f"used {first.file}, not {other.file}"
                    )
            for index, name in first.by_index.items():
                labels.categories.setdefault(class_name(name), index)
            return first
    labels.problems.note("no data.yaml or classes.txt was found, so the classes are named by number", home)
    return Names()


def _precedence(file: Path) -> tuple[bool, bool]:
    return file.name.lower() != "data.yaml", not _YAML.fullmatch(file.name)


def _read(file: Path, labels: Labels) -> Names:
    text = read_text(file)
    if _YAML.fullmatch(file.name):
        return _read_yaml(file, text, labels) if re.search(r"\bnames[\"']?\s*:", text) else Names()
    lines = [line.strip() for line in text.rstrip().splitlines()]
    if any(re.fullmatch(r"\d+( [\d.]+){4,}", line) for line in lines):  # the labels of an image called classes.jpg
        return Names()
    if "" in lines:
        raise InputError(
            f"{file}, line {lines.index('') + 1}: an empty line may or may not be a class; remove or name it"
        )
    numbered = [re.fullmatch(rf"{index}\s*[\s:,]\s*(.+)", line) for index, line in enumerate(lines)]
    return Names(file, dict(enumerate([match[1] for match in numbered if match] if all(numbered) else lines)))


def _read_yaml(file: Path, text: str, labels: Labels) -> Names:
    with Parsing(file, "YAML"):
        content = yaml.load(text, yaml.BaseLoader)  # builds nothing but text, so a class called "no" stays "no"
        names = content.get("names") or []
        if isinstance(names, str):
            raise ValueError("names must be a list, such as [cat, dog]")
        by_index = {int(key): name for key, name in (names.items() if isinstance(names, dict) else enumerate(names))}
        if not all(isinstance(name, str) for name in by_index.values()):
            raise ValueError("each of the names must be text")
        if by_index and content.get("nc", str(len(by_index))) != str(len(by_index)):
            labels.problems.note("nc is not the number of names", file)
    paths = [path for key in ("path", "train", "val") if isinstance(path := content.get(key), str)]
    if any(re.match(r"/|\w:", path) and not os.path.exists(path) for path in paths):  # noqa: PTH110 (never raises)
        labels.problems.note("ignored absolute paths from another computer", file)
    return Names(file, by_index, "kpt_shape" in content)
