"""`fsodcg demo`: teach from four boxes on the top half of a photo, and detect on the bottom half."""

from pathlib import Path

from PIL import Image
from skimage.data import coins  # Greek coins from Pompeii, from the Brooklyn Museum's collection

from fsodcg.batch import draw
from fsodcg.cli.models import announce, given
from fsodcg.cli.teach import create
from fsodcg.evaluation.drawing import draw_boxes
from fsodcg.files import replacing

_ZOOM = 2
_SHOTS = [[22, 33, 67, 74], [305, 15, 365, 72], [134, 109, 174, 146], [245, 95, 296, 144]]  # model-labelled


def demo(out: Path, **networks: str | None) -> None:
    out.mkdir(parents=True, exist_ok=True)
    photo = Image.fromarray(coins()).convert("RGB")
    photo = photo.resize((_ZOOM * photo.width, _ZOOM * photo.height), Image.Resampling.LANCZOS)
    width, middle = photo.width, photo.height // 2
    seen, unseen = photo.crop((0, 0, width, middle)), photo.crop((0, middle, width, 2 * middle))
    shots = [[_ZOOM * value for value in box] for box in _SHOTS]

    detector = create(**given(networks))
    announce(detector)
    print(detector.teach([(seen, shots, "coin")]))
    found = detector.detect(unseen)
    detector.save(out / "coins.safetensors")

    picture = Image.new("RGB", (width, 2 * middle + 8), "white")
    picture.paste(draw_boxes(seen, shots, ["taught"] * len(shots)), (0, 0))
    picture.paste(draw(unseen, found), (0, middle + 8))
    with replacing(out / "demo.png") as scratch:
        picture.save(scratch, "PNG")
    print(f"Found {int(found.novel.sum())} coins in the half that it had not seen. Look at {out / 'demo.png'}")
