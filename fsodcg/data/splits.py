"""The benchmarks' classes, and the shot files that TFA published for them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from fsodcg.data.dataset import Dataset, Sample
from fsodcg.data.reading import read_dataset
from fsodcg.data.sampling import sample_shots
from fsodcg.errors import InputError


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


COCO_CLASSES = _names(
    """person, bicycle, car, motorcycle, airplane, bus, train, truck, boat, traffic light, fire hydrant, stop sign,
    parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant, bear, zebra, giraffe, backpack, umbrella,
    handbag, tie, suitcase, frisbee, skis, snowboard, sports ball, kite, baseball bat, baseball glove, skateboard,
    surfboard, tennis racket, bottle, wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange,
    broccoli, carrot, hot dog, pizza, donut, cake, chair, couch, potted plant, bed, dining table, toilet, tv, laptop,
    mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator, book, clock, vase, scissors,
    teddy bear, hair drier, toothbrush"""
)

NOVEL_CLASSES = {
    "coco": _names(
        """person, bicycle, car, motorcycle, airplane, bus, train, boat, bird, cat, dog, horse, sheep, cow, bottle,
        chair, couch, potted plant, dining table, tv"""
    ),
    "voc1": _names("bird, bus, cow, motorbike, sofa"),
    "voc2": _names("aeroplane, bottle, cow, horse, sofa"),
    "voc3": _names("boat, cat, motorbike, sheep, sofa"),
}


def read_shot_files(
    folder: Path, k: int, seed: int, classes: Sequence[str], pool: Dataset, images: Path | None
) -> Dataset:
    """The shots in `folder`: one `{k}shot_seed{seed}.json`, or TFA's files for COCO or for VOC."""
    own = folder / f"{k}shot_seed{seed}.json"
    if own.is_file():
        return read_dataset(own, images)
    seeded = folder / f"seed{seed}" if seed else folder
    for pattern, read in (("full_box_{}shot_{}_trainval.json", _coco_shots), ("box_{}shot_{}_train.txt", _voc_shots)):
        files = {name: seeded / pattern.format(k, name) for name in classes}
        if missing := [file for file in files.values() if not file.is_file()]:
            if len(missing) == len(files):
                continue
            raise InputError(f"{missing[0]} is missing; download the whole folder of shots, as data/README.md says")
        parts = [read(file, name, k, seed, pool, images) for name, file in files.items()]
        return join_datasets(parts)
    raise InputError(
        f"{folder} has no shots for K={k} and seed {seed}; download them as data/README.md says, "
        "or set --data.shot_files null to sample your own"
    )


def _coco_shots(file: Path, name: str, k: int, seed: int, pool: Dataset, images: Path | None) -> Dataset:
    return read_dataset(file, images, inspect=False)


def _voc_shots(file: Path, name: str, k: int, seed: int, pool: Dataset, images: Path | None) -> Dataset:
    """Each line is an image's path on a stranger's computer. Boxes beyond K are dropped at random."""
    stems = {PurePosixPath(line.strip()).stem for line in file.read_text(encoding="utf-8-sig").splitlines()} - {""}
    found = {sample.image.stem: sample for sample in pool.samples if getattr(sample.image, "stem", None) in stems}  # type: ignore[union-attr]
    if absent := sorted(stems - set(found)):
        raise InputError(
            f"{file} names the image {absent[0]}, which is not in the pool; add VOC2007's and VOC2012's trainval"
        )
    # TFA counts boxes marked difficult as shots.
    samples = [replace(sample, crowd=np.zeros_like(sample.crowd)) for sample in found.values()]
    return sample_shots(Dataset(samples, pool.categories), k, seed, [name])


def join_datasets(parts: Sequence[Dataset]) -> Dataset:
    """One data set, in which an image that several parts hold has all their boxes."""
    by_image = defaultdict(list)
    for part in parts:
        for sample in part.samples:
            by_image[sample.image if isinstance(sample.image, Path) else id(sample.image)].append(sample)
    samples = [_join_samples(group) for group in by_image.values()]
    if len({sample.id for sample in samples}) < len(samples):
        samples = [replace(sample, id=number) for number, sample in enumerate(samples, 1)]
    categories = {name: number for part in parts for name, number in part.categories.items()}
    if len(set(categories.values())) < len(categories):
        categories = {name: number for number, name in enumerate(categories, 1)}
    parents = {name: parent for part in parts for name, parent in part.parents.items()}
    return Dataset(samples, categories, parents, [problem for part in parts for problem in part.problems])


def _join_samples(group: list[Sample]) -> Sample:
    if len(group) == 1:
        return group[0]
    boxes, crowd, areas = (np.concatenate([getattr(s, key) for s in group]) for key in ("boxes", "crowd", "areas"))
    labels = tuple(label for sample in group for label in sample.labels)
    return replace(group[0], boxes=boxes, labels=labels, crowd=crowd, areas=areas)
