"""A path becomes a data set."""

import os
from pathlib import Path

from fsodcg.data.cleaning import Located, build_dataset
from fsodcg.data.dataset import Dataset
from fsodcg.data.entries import Labels
from fsodcg.data.formats import coco
from fsodcg.data.images import ImageInfo, inspect_image
from fsodcg.data.locating import ImageFinder
from fsodcg.data.text import read_json
from fsodcg.errors import InputError


def read_dataset(path: Path | str, images: Path | str | None = None, inspect: bool = True) -> Dataset:
    """Read a label file, or a folder of them."""
    path = Path(os.path.abspath(path))
    labels = Labels()
    coco.read(path, read_json(path), labels)
    finder = ImageFinder(path.parent, Path(images) if images else None)
    located: list[Located] = []
    for entry in labels.entries:
        if not (image := finder.find(entry)):
            raise InputError(f"{entry}: the image was not found; give its folder with --images")
        located.append((entry, image, ImageInfo(entry.size) if entry.size and not inspect else inspect_image(image)))
    return build_dataset(located, labels)
