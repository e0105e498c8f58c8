"""Data sets written as COCO or YOLO labels, for correcting in a labelling tool."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

from fsodcg.data.dataset import Dataset, Sample
from fsodcg.data.locating import walk
from fsodcg.data.outputs import output_names, protect
from fsodcg.errors import InputError
from fsodcg.files import replacing


def write_coco(dataset: Dataset, file: Path) -> None:
    """Write one COCO file that points to the images where they lie. Those in memory are saved in a folder beside it."""
    home = file.parent.resolve()
    paths = [
        sample.image.parent.resolve() / sample.image.name
        if isinstance(sample.image, Path)
        else home / f"{file.stem}_images" / name
        for sample, name in zip(dataset.samples, output_names(dataset), strict=True)
    ]
    unsaved = {path: s.image for s, path in zip(dataset.samples, paths, strict=True) if not isinstance(s.image, Path)}
    protect((sample.image for sample in dataset.samples), [file, *unsaved])
    for path, image in unsaved.items():
        _place(image, path)
    images, annotations = [], list[dict[str, object]]()
    for sample, path in zip(dataset.samples, paths, strict=True):
        name = Path(os.path.relpath(path, home) if path.drive == home.drive else path).as_posix()
        images.append({"id": sample.id, "file_name": name, "width": sample.size[0], "height": sample.size[1]})
        for (x1, y1, x2, y2), label, crowd, area in zip(
            sample.boxes.tolist(), sample.labels, sample.crowd, sample.areas, strict=True
        ):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": sample.id,
                    "category_id": dataset.categories[label],
                    "bbox": [round(value, 4) for value in (x1, y1, x2 - x1, y2 - y1)],
                    "area": float(area),
                    "iscrowd": int(crowd),
                }
            )
    categories = [
        {"id": id, "name": name, "supercategory": dataset.parents.get(name, "")}
        for name, id in dataset.categories.items()
    ]
    _write(file, json.dumps({"info": {}, "images": images, "annotations": annotations, "categories": categories}))


def write_yolo(dataset: Dataset, folder: Path) -> None:
    """Write `labels/`, the class names, and a copy of each image in `images/`, where YOLO tools look for it.

    YOLO cannot mark a crowd, so those boxes are left out.
    """
    names = output_names(dataset)
    copies = [folder / "images" / name for name in names]
    files = [folder / "labels" / name.with_suffix(".txt") for name in names]
    protect((sample.image for sample in dataset.samples), copies)
    if others := set(walk(folder / "labels")) - set(files):  # new class names would change what they mean
        raise InputError(f"{folder} holds labels of other images, such as {min(others).name}; choose an empty folder")
    classes = list(dataset.categories)
    indices = {name: index for index, name in enumerate(classes)}
    for sample, copy, file in zip(dataset.samples, copies, files, strict=True):
        _place(sample.image, copy)
        _write(file, _yolo_rows(sample.select(~sample.crowd), indices))
    description = {"train": "images", "val": "images", "nc": len(classes), "names": classes}
    _write(folder / "data.yaml", yaml.safe_dump(description, allow_unicode=True, sort_keys=False))
    _write(folder / "classes.txt", "".join(" ".join(name.splitlines()) + "\n" for name in classes))


def _yolo_rows(sample: Sample, indices: dict[str, int]) -> str:
    low, high = sample.boxes[:, :2] / sample.size, sample.boxes[:, 2:] / sample.size
    rows = np.hstack([(low + high) / 2, high - low])
    return "".join(
        "{} {:.8f} {:.8f} {:.8f} {:.8f}\n".format(indices[label], *row)
        for label, row in zip(sample.labels, rows, strict=True)
    )


def _place(image: Path | Image.Image, path: Path) -> None:
    with replacing(path) as scratch:
        if isinstance(image, Path):
            shutil.copyfile(image, scratch)
        else:
            image.save(scratch, "PNG", compress_level=1)


def _write(file: Path, text: str) -> None:
    with replacing(file) as scratch:
        scratch.write_text(text, encoding="utf-8")
