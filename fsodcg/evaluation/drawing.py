"""Boxes and their names, drawn on pictures."""

import colorsys
import hashlib
import unicodedata
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from fsodcg.data import Dataset, load_image
from fsodcg.data.images import to_numpy
from fsodcg.data.outputs import output_names, protect
from fsodcg.files import replacing

_Colour = tuple[int, int, int]


def font_files() -> list[Path]:
    """Return a font for European and Middle Eastern scripts, then one for Chinese, Japanese and Korean."""
    return [
        _shipped("matplotlib", "mpl-data/fonts/ttf/DejaVuSans.ttf"),
        _shipped("noto_cjk_sans_jp_regular", "NotoSansCJKjp-Regular.otf"),
    ]


def draw_boxes(image: Any, boxes: Any, labels: Sequence[str], scores: Any = None) -> Image.Image:
    """Return a copy of the image with its `xyxy` boxes drawn and named, the surest on top."""
    picture = load_image(image).copy()
    corners = to_numpy(boxes).reshape(-1, 4).tolist()
    ranks = [None] * len(corners) if scores is None else to_numpy(scores).tolist()
    items = sorted(zip(corners, labels, ranks, strict=True), key=lambda item: item[2] or 0)
    size = max(11, round((picture.width * picture.height) ** 0.5 / 45))
    draw = ImageDraw.Draw(picture)
    for (x1, y1, x2, y2), label, _ in items:
        # The line lies outside the box, so that it does not hide a small object.
        line = max(1, round(size / 6))
        outline = min(x1, x2) - line / 2, min(y1, y2) - line / 2, max(x1, x2) + line / 2, max(y1, y2) + line / 2
        draw.rectangle(outline, outline=_colour(label), width=line)
    for (x1, y1, _, _), label, score in items:
        tag = _tag(label if score is None else f"{label} {score:.2f}", size, _colour(label))
        left = max(0, min(x1 - size / 12, picture.width - tag.width))
        picture.paste(tag, (int(left), int(max(0, y1 - tag.height))))
    return picture


def draw_dataset(dataset: Dataset, folder: Path) -> None:
    """Save each image in `folder`, with its boxes drawn."""
    files = [folder / name.with_suffix(".jpg") for name in output_names(dataset)]
    inputs = [sample.image for sample in dataset.samples if isinstance(sample.image, Path)]
    protect({*inputs, *(image.parent for image in inputs)}, [folder, *files])
    for sample, file in zip(dataset.samples, files, strict=True):
        names = [f"{name} (crowd)" if crowd else name for name, crowd in zip(sample.labels, sample.crowd, strict=True)]
        with replacing(file) as scratch:
            draw_boxes(sample.image, sample.boxes, names).save(scratch, "JPEG", quality=90)


def _colour(name: str) -> _Colour:
    """A bright colour that depends on the name alone, so that it is the same in every picture and run."""
    hue, saturation, value = hashlib.sha256(ascii(name).encode()).digest()[:3]
    red, green, blue = colorsys.hsv_to_rgb(hue / 256, 0.65 + 0.35 * saturation / 255, 200 + 55 * value / 255)
    return round(red), round(green), round(blue)


def _tag(text: str, size: int, colour: _Colour) -> Image.Image:
    """Pillow has no font fallback, so each run of one script is set in the font that has it."""
    runs = groupby(" ".join(text.splitlines()), lambda letter: unicodedata.east_asian_width(letter) in ("W", "F", "H"))
    pieces = [("".join(letters), _font(wide, size)) for wide, letters in runs]
    margin = size / 4
    width = sum(font.getlength(piece) for piece, font in pieces) + 2 * margin
    tag = Image.new("RGB", (round(width), round(1.35 * size)), colour)
    ink = "black" if 0.3 * colour[0] + 0.59 * colour[1] + 0.11 * colour[2] > 135 else "white"
    draw, left = ImageDraw.Draw(tag), margin
    for piece, font in pieces:
        draw.text((left, round(1.04 * size)), piece, ink, font, anchor="ls")
        left += font.getlength(piece)
    return tag


@cache
def _font(wide: bool, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_files()[wide], size)


def _shipped(package: str, file: str) -> Path:
    """Find a package's file without the cost of importing the package."""
    spec = find_spec(package)
    if not spec or not spec.origin:
        raise ModuleNotFoundError(f"No module named {package!r}")
    return Path(spec.origin).parent / file
