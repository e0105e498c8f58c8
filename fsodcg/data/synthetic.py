"""Generated scenes of coloured shapes, for runs that must need no download."""

import colorsys

import numpy as np
from PIL import Image, ImageDraw

from fsodcg.data.dataset import Dataset, Sample

_SHAPES = ("square", "disc", "wedge")


def shape_names(classes: int) -> list[str]:
    return [f"{_SHAPES[index % len(_SHAPES)]}_{index}" for index in range(classes)]


def generate_scenes(images: int, classes: int = 6, seed: int = 0, side: int = 96) -> Dataset:
    """Fully labelled scenes of two to four shapes on grey noise. A class is a shape and a hue."""
    names = shape_names(classes)
    samples = [_scene(seed, index, names, side) for index in range(images)]
    return Dataset(samples, {name: index + 1 for index, name in enumerate(names)})


def _scene(seed: int, index: int, names: list[str], side: int) -> Sample:
    random = np.random.default_rng([seed, index])
    image = Image.fromarray(random.integers(110, 146, (side, side), dtype=np.uint8)).convert("RGB")
    pen, half = ImageDraw.Draw(image), side // 2
    boxes, labels = [], []
    for place, quarter in enumerate(random.permutation(4)[: random.integers(2, 5)]):
        kind = int(random.integers(len(names))) if place else index % len(names)  # so that every class occurs
        size = random.integers(half * 2 // 5, half * 4 // 5, 2)
        corner = np.array(divmod(quarter, 2)) * half + random.integers(2, half - size - 1)
        left, top, right, bottom = (int(value) for value in (*corner, *(corner + size - 1)))
        hue = (kind + random.normal(0, 0.15)) / len(names) % 1
        colour = tuple(round(255 * value) for value in colorsys.hsv_to_rgb(hue, *random.uniform(0.7, 1, 2)))
        if names[kind].startswith("wedge"):
            pen.polygon([(left, top), (right, top), (right, (top + bottom) // 2), (left, bottom)], colour)
        else:
            (pen.ellipse if names[kind].startswith("disc") else pen.rectangle)((left, top, right, bottom), colour)
        boxes.append((left, top, right + 1, bottom + 1))
        labels.append(names[kind])
    corners = np.array(boxes, dtype=np.float64)
    areas = np.prod(corners[:, 2:] - corners[:, :2], axis=1)
    return Sample(
        seed * 1_000_000 + index, image, image.size, corners, tuple(labels), np.zeros(len(boxes), bool), areas
    )
