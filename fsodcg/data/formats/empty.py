"""An empty label file, in any format, marks an image of background."""

from pathlib import Path

from fsodcg.data.entries import Entry, Labels


def recognises(file: Path, text: str) -> bool:
    return not text or text.isspace()


def read(files: list[Path], labels: Labels) -> None:
    for file in files:
        labels.entries.append(Entry(file))
        labels.problems.note("an empty label file was read as an image of background", file)
