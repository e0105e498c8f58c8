import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from fsodcg.data import load_image
from fsodcg.data.images import inspect_image
from fsodcg.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (320, 48, 3), dtype=np.uint8)


def test_one_photo_saved_many_ways(shared):
    folder = shared / "inputs" / "one-photo"
    for file in folder.iterdir():
        reference = Image.open(folder / ("grey.png" if "grey" in file.name else "upright.png")).convert("RGB")
        difference = np.abs(np.asarray(load_image(file), float) - np.asarray(reference)).mean()
        assert difference < (8 if "palette" in file.name else 4), file.name
        assert inspect_image(file).size == reference.size


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_is_applied_once(tmp_path, suffix, orientation):
    file, exif = tmp_path / f"a.{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(file, exif=exif)
    with file.open("rb") as stream:
        expected = ImageOps.exif_transpose(Image.open(stream))
    assert expected.size == inspect_image(file).size == ((320, 48) if orientation >= 5 else (48, 320))
    with Image.open(file) as opened:
        for picture in (load_image(file), load_image(load_image(file)), load_image(opened)):
            assert np.array_equal(picture, expected)


@pytest.mark.parametrize(
    "source",
    [
        PIXELS / 255,
        PIXELS.astype(np.float32),
        PIXELS.astype(np.int64),
        PIXELS.astype(np.uint16) * 257,
        np.dstack([PIXELS, np.full(PIXELS.shape[:2], 255, np.uint8)]),
        torch.from_numpy(PIXELS).permute(2, 0, 1),
        (torch.from_numpy(PIXELS) / 255).permute(2, 0, 1)[None].requires_grad_(),
        torch.from_numpy(PIXELS).bfloat16(),
    ],
)
def test_arrays_and_tensors(source):
    assert np.array_equal(load_image(source), PIXELS)


def test_transparent_pixels_are_white():
    assert load_image(Image.new("RGBA", (1, 1))).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (PIXELS / 64 - 2, "normalisation"),
        (np.full((5, 5), np.nan), "NaN"),
        (np.zeros((0, 5, 3)), "5×0"),
        (np.zeros((2, 5, 5, 3)), "not an image"),
        (None, "not an image"),
        ("missing.jpg", "missing.jpg: no such"),
        (__file__, "test_images.py: not an image"),
    ],
)
def test_what_is_no_picture_is_refused(source, cause):
    with pytest.raises(InputError, match=cause):
        load_image(source)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("lacking", [2, 100])
def test_a_jpeg_without_its_last_bytes_is_read(tmp_path, lacking, progressive):
    file = tmp_path / "cut.jpg"
    Image.fromarray(PIXELS).save(file, progressive=progressive)
    whole, data = np.asarray(load_image(file)), file.read_bytes()
    file.write_bytes(data[:-lacking])
    assert inspect_image(file).cut
    assert np.array_equal(np.asarray(load_image(file))[:280], whole[:280])
    file.write_bytes(data + b"a phone's own trailer")
    assert not inspect_image(file).cut


@pytest.mark.parametrize("name", ["half.jpg", "half.png"])
@pytest.mark.parametrize("read", [load_image, inspect_image])
def test_half_a_file_is_refused(tmp_path, name, read):
    file = tmp_path / name
    Image.fromarray(PIXELS).save(file)
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read(file)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    file = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(file)
    data = file.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    file.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(InputError, match="160,000,000 pixels"):
        load_image(file)
