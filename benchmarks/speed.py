"""Whole calls, each as a ratio to its yardstick in the same run."""

import contextlib
import io
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import options, seconds, shots_file
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from transformers import Dinov2Model, OwlViTForObjectDetection

from fsodcg import Detections, FewShotDetector
from fsodcg.bank.cache import RegionCache
from fsodcg.data import Sample, read_dataset, sample_shots
from fsodcg.evaluation import score_detections
from fsodcg.extractors import OwlDino
from fsodcg.tables import format_table


def row(what, time, beside, yardstick):
    return {"what": what, "seconds": time, "beside": beside, "its seconds": yardstick, "ratio": time / yardstick}


@torch.no_grad()
def plain_pass(device):
    """The two vision towers as transformers runs them, in float32."""
    owl = OwlViTForObjectDetection.from_pretrained("google/owlvit-base-patch32").owlvit.vision_model.to(device)
    dino = Dinov2Model.from_pretrained("facebook/dinov2-small").to(device)
    large, small = (torch.randn(1, 3, side, side, device=device) for side in (768, 448))
    return seconds(lambda: (owl(large), dino(small)), 5)


def python_calls(given, folder):
    plain, shots = plain_pass(given.device), shots_file(given.data, "neu-det")
    photo = read_dataset(given.data / "aquarium" / "test.json").samples[0].image
    for preset in given.presets:
        extractor = OwlDino(preset=preset, precision=given.precision)
        fresh = partial(FewShotDetector, extractor, device=given.device, cache=RegionCache(folder / "cache"))
        detector = fresh()
        detector.detect(photo)  # loads the networks
        cold = seconds(partial(detector.teach, shots))
        detect = seconds(partial(detector.detect, photo), 7)
        yield row(f"detect, {preset} preset, {extractor.precision}", detect, "plain pass", plain)
        if preset != "default":
            continue
        detector.save(folder / "model")
        images = [sample.image for sample in read_dataset(shots).samples]
        same = seconds(lambda detector=detector, images=images: [detector.detect(image) for image in images[:10]]) / 10
        yield row("teach, empty cache, each image", cold / len(images), "detect", same)
        yield row(
            "teach 30 shots from the cache", seconds(lambda fresh=fresh: fresh().teach(shots), 3), "plain pass", plain
        )
        for megapixels, size in ((0.1, (365, 274)), (24, (6000, 4000))):
            Image.open(photo).resize(size).save(folder / "sized.jpg")
            time = seconds(partial(detector.detect, folder / "sized.jpg"), 3)
            yield row(f"detect, {megapixels} megapixels", time, "plain pass", plain)
        yield from scaling(given, fresh, photo, plain)


def scaling(given, fresh, photo, plain):
    pool = read_dataset(given.data / "bccd" / "pool.json")
    pool.samples = pool.samples[:16]
    fresh().teach(pool)
    for k in (1, 10, 100):
        shots = sample_shots(pool, k, 0, ["RBC"])
        yield row(
            f"teach {k} shots from the cache", seconds(lambda shots=shots: fresh().teach(shots)), "plain pass", plain
        )
    boxes = [(sample.image, box) for sample in pool.samples for box in sample.boxes][:200]
    detector = fresh()
    time = seconds(lambda: detector.teach([(image, [box], f"class {n}") for n, (image, box) in enumerate(boxes)]))
    yield row(f"teach {len(boxes)} classes from the cache", time, "plain pass", plain)
    yield row(f"detect, {len(boxes)} classes", seconds(partial(detector.detect, photo), 3), "plain pass", plain)


def commands(given, folder):
    def run(*arguments, repeats=3):
        return seconds(lambda: subprocess.run([sys.executable, *arguments], check=True, capture_output=True), repeats)

    start, shots = run("-c", "import torch"), shots_file(given.data, "pothole")
    for light in (["--help"], ["check", shots], ["info", folder / "model"]):
        yield row(f"fsodcg {light[0]}", run("-m", "fsodcg", *light), "import torch", start)
    photo = read_dataset(shots).samples[0].image
    time = run("-m", "fsodcg", "detect", folder / "model", photo, "--out", folder / "out", repeats=1)
    yield row("fsodcg detect, one image", time, "import torch", start)


def scoring(images=5000):
    """COCO's proportions: 80 classes, and 7 true boxes and 100 detections an image."""
    random, names, samples, found = np.random.default_rng(0), [str(number) for number in range(80)], [], []
    for number in range(images):
        corners = random.uniform(0, 400, (7, 2))
        boxes, labels = np.hstack([corners, corners + random.uniform(30, 200, (7, 2))]), random.integers(0, 80, 7)
        samples.append(Sample(number, None, (640, 640), boxes, tuple(map(str, labels)), np.zeros(7, bool), np.ones(7)))
        near = random.integers(0, 7, 100)
        guesses = np.where(random.random(100) < 0.8, labels[near], random.integers(0, 80, 100))
        parts = (boxes[near] + random.uniform(-14, 14, (100, 4)), random.random(100), guesses)
        found.append(Detections.of(*map(torch.tensor, parts), names, novel=True))

    def listed(parts):
        return [
            {"image_id": image, "category_id": int(label), "bbox": [x, y, right - x, bottom - y]}
            for image, part in enumerate(parts)
            for label, (x, y, right, bottom) in zip(part.labels, part.boxes.tolist(), strict=True)
        ]

    truths = [{**truth, "id": number, "iscrowd": 0, "area": 1} for number, truth in enumerate(listed(samples), 1)]
    scores = torch.cat([part.scores for part in found]).tolist()
    results = [{**result, "score": score} for result, score in zip(listed(found), scores, strict=True)]

    def reference():
        coco = COCO()
        coco.dataset = {"images": [{"id": n} for n in range(images)], "categories": [{"id": n} for n in range(80)]}
        coco.dataset["annotations"] = truths
        coco.createIndex()
        evaluator = COCOeval(coco, coco.loadRes(results), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()

    score_detections(samples[:1], found[:1])  # imports
    with contextlib.redirect_stdout(io.StringIO()):
        yardstick = seconds(reference)
    yield row(f"score {images:,} images", seconds(lambda: score_detections(samples, found)), "pycocotools", yardstick)


def main():
    parser = options(__doc__)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--presets", nargs="*", default=["default", "fast", "accurate"])
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        rows = [*python_calls(given, Path(name)), *commands(given, Path(name)), *scoring()]
    print(format_table(rows, digits=2))


if __name__ == "__main__":
    main()
