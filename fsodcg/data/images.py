"""Pictures from files and from memory, as upright 8-bit RGB."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from fsodcg.errors import InputError

MAX_PIXELS = 160_000_000
MAX_LOST = 0.1  # the share of its rows that a cut JPEG may lack

# Naming the decoders keeps out those that run another program on the file, such as EPS.
_DECODERS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_JPEG_END = b"\xff\xd9"
_ENDINGS = {"JPEG": _JPEG_END, "MPO": _JPEG_END, "PNG": b"IEND\xaeB`\x82"}
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow warns from 89 megapixels, which phones exceed. MAX_PIXELS is the limit that holds here.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@dataclass(frozen=True)
class ImageInfo:
    size: tuple[int, int]  # upright width, height
    sideways: bool = False  # EXIF swaps the stored width and height
    cut: bool = False  # the file lacks its last bytes


def load_image(source: Any) -> Image.Image:
    """Return a path, binary file, PIL image, array or tensor as an upright RGB picture.

    Arrays and tensors are HW, HWC or CHW, in RGB order: integers of any depth, or floats in 0-1 or 0-255.
    """
    if isinstance(source, str | os.PathLike | io.IOBase):
        with _opened(source) as stored:
            orientation = _orientation(stored)
            return _upright(_to_rgb(_decode(stored, source)), orientation)
    if isinstance(source, Image.Image):
        _check_size(source.size)
        return _upright(_to_rgb(source), _orientation(source))
    return _to_rgb(_from_array(to_numpy(source)))


def inspect_image(path: Path) -> ImageInfo:
    """Describe an image file. One that ends as its format should is not decoded."""
    with _opened(path) as stored:
        sideways = _orientation(stored) >= 5
        width, height = stored.size[::-1] if sideways else stored.size
        cut = not _ends_well(path, stored.format) and _decode(stored, path) is not stored
        return ImageInfo((width, height), sideways, cut)


def to_numpy(values: Any) -> np.ndarray:
    """Return a list, array or tensor as an array, without importing torch."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.float() if values.dtype.is_floating_point and values.itemsize < 4 else values).numpy()
    return np.asarray(values)


@contextmanager
def _opened(source: Any) -> Iterator[Image.Image]:
    name = "the embedded image" if isinstance(source, io.IOBase) else source
    try:
        with Image.open(source, formats=_DECODERS) as stored:
            _check_size(stored.size)
            yield stored
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except Image.DecompressionBombError:
        raise InputError(f"{name}: the image has over {MAX_PIXELS:,} pixels; shrink it or cut it into tiles") from None
    except FileNotFoundError:
        raise InputError(f"{name}: no such image; check the path") from None
    except Image.UnidentifiedImageError:
        raise InputError(f"{name}: not an image that can be read; save it as JPEG or PNG") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise InputError(f"{name}: the image cannot be read ({error}); replace or remove it") from None


def _check_size(size: tuple[int, ...]) -> None:
    if not 0 < size[0] * size[1] <= MAX_PIXELS:
        raise InputError(f"the image is {size[0]}×{size[1]}; give one of 1 to {MAX_PIXELS:,} pixels")


def _ends_well(path: Path, kind: str | None) -> bool:
    if kind not in _ENDINGS:
        return False
    with path.open("rb") as file:
        file.seek(-len(_ENDINGS[kind]), os.SEEK_END)
        return file.read() == _ENDINGS[kind]


def _decode(stored: Image.Image, source: Any) -> Image.Image:
    """Return `stored` with its pixels loaded, or a mended copy if it is a JPEG cut near its end."""
    try:
        stored.load()
        return stored
    except OSError:
        if _ENDINGS.get(stored.format or "") != _JPEG_END or isinstance(source, io.IOBase):
            raise
    # Pillow's own switch for cut files is global. Given an end marker, the decoder paints what is missing grey.
    mended = Image.open(io.BytesIO(Path(source).read_bytes() + _JPEG_END))
    pixels = np.asarray(mended).reshape(mended.height, -1)
    lost = np.cumprod(((pixels.min(axis=1) >= 126) & (pixels.max(axis=1) <= 129))[::-1]).mean()
    if lost > MAX_LOST:
        raise InputError(f"the file is cut short and lacks {lost:.0%} of the picture; copy it again")
    return mended


def _orientation(image: Image.Image) -> int:
    if image.format == "TIFF":  # Pillow turns these itself
        return 1
    try:
        # PNG's own getexif decodes the whole picture.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError):  # viewers ignore damaged EXIF too
        return 1
    return value if value in _TURNS else 1


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    if orientation == 1:
        return image
    turned = image.transpose(_TURNS[orientation])
    turned.info = {}  # or loading the result would turn it again
    return turned


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # convert() would clip these to white
        image = Image.fromarray(_to_bytes(np.asarray(image)))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _from_array(array: np.ndarray) -> Image.Image:
    given = f"{array.dtype} of shape {array.shape}"
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] not in (1, 3, 4):
        array = array.transpose(1, 2, 0)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype.kind not in "buif" or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)):
        raise InputError(f"not an image ({given}); give a path, a PIL image, or an HW, HWC or CHW array")
    _check_size(array.shape[1::-1])
    return Image.fromarray(_to_bytes(array))


def _to_bytes(array: np.ndarray) -> np.ndarray:
    """Scale by the depth in use, so that 12 bits stored in 16 keep their contrast."""
    if array.dtype == np.uint8:
        return array
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise InputError("the image holds NaN or infinity; give finite pixel values")
    # Resampling overshoots a little, so floats get some slack at both ends.
    slack = 1.25 if array.dtype.kind == "f" else 1
    unit = array.dtype.kind in "bf" and high <= slack
    white = 1 if unit else 2 ** max(8, int(high / slack).bit_length()) - 1
    if low < (1 - slack) * max(high, 1):
        raise InputError(f"the image has pixel values down to {low:g}; undo any normalisation first")
    return (array.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)
