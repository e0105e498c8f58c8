"""From labelled images to records."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import torch

from fsodcg.bank.records import Records
from fsodcg.bank.scene import Scene, content_digest
from fsodcg.bank.shots import Kind, Shot
from fsodcg.data import Sample
from fsodcg.extractors import Extractor
from fsodcg.methods import tiling
from fsodcg.methods.method import Method


def shots_of(sample: Sample, kind: Kind = "object") -> list[Shot]:
    """A sample's boxes as shots. An image with no box at all is one shot of background."""
    image = content_digest(sample.image)
    source = sample.image.name if isinstance(sample.image, Path) else f"image {sample.id}"
    if not sample.labels:
        return [Shot(image, (0.0, 0.0, *map(float, sample.size)), "", "background", sample.size, source)]
    # Formats round coordinates differently; a shot is the same shot to a tenth of a pixel.
    boxes = zip(sample.boxes.round(1).tolist(), sample.labels, sample.crowd, strict=True)
    return [Shot(image, tuple(box), label, kind, sample.size, source) for box, label, crowd in boxes if not crowd]


def choose_tiles(shots: Iterable[Shot]) -> dict[str, int]:
    """The tile side for each class that has objects among `shots`."""
    by_class = defaultdict(list)
    for shot in shots:
        if shot.kind == "object":
            by_class[shot.label].append(shot)
    return {name: tiling.choose_tile(objects) for name, objects in by_class.items()}


@torch.no_grad()
def record_shots(
    scene: Scene, shots: Sequence[Shot], tiles: Mapping[str, int], method: Method, extractor: Extractor
) -> dict[Shot, Records]:
    """The record of each shot of one image. It depends on nothing but the image, the box and the class's tile."""
    records = {}
    for shot in shots:
        box = torch.tensor(shot.box)
        windows = tiling.windows(shot.size, tiles.get(shot.label, 0))
        view = scene.view(extractor, windows[tiling.nearest(box[None], windows)[0]])
        records[shot] = method.record(view, box, seed=zlib.crc32(repr(shot.box).encode()))
    return records
