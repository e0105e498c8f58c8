"""Detecting in many files, writing as it goes: pictures, `detections.json` and labels."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import Path
from typing import TextIO

import numpy as np
from PIL import Image

from fsodcg.bank.scene import Scene
from fsodcg.data import Dataset, Sample, is_video, read_frames, write_coco, write_yolo
from fsodcg.data.outputs import protect
from fsodcg.data.video import writing_video
from fsodcg.detector import FewShotDetector
from fsodcg.errors import InputError
from fsodcg.evaluation.drawing import draw_boxes
from fsodcg.files import replacing
from fsodcg.progress import progress
from fsodcg.structures import Detections


def draw(image: Image.Image, found: Detections) -> Image.Image:
    """The image with the boxes that are not superseded, each under its finest label."""
    shown = found[~found.superseded]
    return draw_boxes(image, shown.boxes, shown.finest_labels(), shown.scores)


@dataclass
class Batch:
    detector: FewShotDetector
    out: Path
    threshold: float | None = None
    labels: str | None = None  # "coco" or "yolo"
    every: int = 1  # of a video's frames
    pictures: bool = True

    def __post_init__(self) -> None:
        self.images = self.boxes = self.failures = 0
        self._samples: list[Sample] = []

    def run(self, files: Sequence[tuple[Path, Path]], protected: Iterable[Path] = ()) -> Iterator[str]:
        """Work through `(file, output name)` pairs. Yields a message for each file that cannot be read."""
        drawn = [self._picture_of(*pair) for pair in files] if self.pictures else []
        protect(
            [*protected, *(file for file, _ in files)], [*drawn, self.out / "detections.json", self.out / "labels.json"]
        )
        with replacing(self.out / "detections.json") as scratch, scratch.open("w", encoding="utf-8") as listing:
            listing.write("[")
            for videos, group in groupby(files, key=lambda pair: is_video(pair[0])):
                for failure in (self._videos if videos else self._photos)(list(group), listing):
                    self.failures += 1
                    yield failure
            listing.write("\n]\n")
        if self.labels:
            names = sorted({label for sample in self._samples for label in sample.labels})
            dataset = Dataset(self._samples, {name: number for number, name in enumerate(names, 1)})
            if self.labels == "coco":
                write_coco(dataset, self.out / "labels.json")
            else:
                write_yolo(dataset, self.out / "yolo")

    def _photos(self, files: list[tuple[Path, Path]], listing: TextIO) -> Iterator[str]:
        scenes = progress(self.detector.scenes(file for file, _ in files), "detecting", len(files))
        for scene, (file, name) in zip(scenes, files, strict=True):
            try:
                image = scene.image
            except InputError as error:
                yield str(error)
                continue
            found = self._detect(scene, {"image": str(file)}, file, listing)
            if self.pictures:
                with replacing(self._picture_of(file, name), durable=False) as scratch:
                    draw(image, found).save(scratch, "JPEG", quality=90)

    def _videos(self, files: list[tuple[Path, Path]], listing: TextIO) -> Iterator[str]:
        for file, name in files:
            failures: list[str] = []
            frames = islice(_until_error(read_frames(file), failures), 0, None, self.every)
            with writing_video(self._picture_of(file, name), file, self.every) as add_frame:
                for index, scene in enumerate(progress(self.detector.scenes(frames), file.name)):
                    number = index * self.every
                    still = self.out / "frames" / name.parent / f"{name.stem}_{number:06}.jpg"
                    if self.labels:
                        with replacing(still, durable=False) as scratch:
                            scene.image.save(scratch, "JPEG", quality=95)
                    found = self._detect(scene, {"image": str(file), "frame": number}, still, listing)
                    if self.pictures:
                        add_frame(draw(scene.image, found))
            yield from failures

    def _detect(self, scene: Scene, entry: dict[str, object], file: Path, listing: TextIO) -> Detections:
        found = self.detector.detect(scene, self.threshold)
        listing.write(",\n" if self.images else "\n")
        listing.write(json.dumps({**entry, "detections": found.to_list()}))
        shown = found[~found.superseded]
        self.images, self.boxes = self.images + 1, self.boxes + len(shown)
        if self.labels:
            boxes = shown.boxes.double().numpy()
            areas, crowd = np.prod(boxes[:, 2:] - boxes[:, :2], axis=1), np.zeros(len(shown), bool)
            self._samples.append(
                Sample(self.images, file, scene.image.size, boxes, tuple(shown.finest_labels()), crowd, areas)
            )
        return found

    def _picture_of(self, file: Path, name: Path) -> Path:
        return self.out / name.with_suffix(".mp4" if is_video(file) else ".jpg")


def _until_error(frames: Iterator[Image.Image], failures: list[str]) -> Iterator[Image.Image]:
    try:
        yield from frames
    except InputError as error:
        failures.append(str(error))
