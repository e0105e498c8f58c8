"""An extractor given a softmax base detector that it did not come with."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from fsodcg.extractors.extractor import Block, Extractor
from fsodcg.extractors.predictor import Predictor
from fsodcg.packing import moved
from fsodcg.structures import Detections, Regions


class FittedBase(Extractor):
    """The regions of `inner`, with base detections from `predictor`."""

    def __init__(self, inner: Extractor, predictor: Predictor) -> None:
        self.inner, self._predictor, self.device = inner, moved(predictor, inner.device), inner.device

    @property
    def predictor(self) -> Predictor:
        return self._predictor

    @property
    def classes(self) -> Sequence[str]:
        return self._predictor.classes

    def detect(self, regions: Regions) -> Detections:
        boxes, scores, labels, _ = self._predictor.detect(self.describe(regions), regions.boxes, regions.size)
        return Detections.of(boxes, scores, labels, self.classes, novel=False)

    def extract(self, image: Image.Image) -> Regions:
        return self.inner.extract(image)

    def extract_batch(self, images: Sequence[Image.Image]) -> list[Regions]:
        return self.inner.extract_batch(images)

    def describe(self, regions: Regions, boxes: Tensor | None = None) -> Tensor:
        return self.inner.describe(regions, boxes)

    def blocks(self, width: int) -> list[Block]:
        return self.inner.blocks(width)

    def objectness(self, rows: Tensor) -> Tensor:
        return self.inner.objectness(rows)

    def embed_names(self, names: Sequence[str]) -> Tensor:
        return self.inner.embed_names(names)

    def score_names(self, rows: Tensor, embeddings: Tensor) -> Tensor:
        return self.inner.score_names(rows, embeddings)

    def identity(self) -> dict[str, Any]:
        return self.inner.identity()

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def to(self, device: torch.device | str) -> Extractor:
        self.inner.to(device)
        self._predictor = moved(self._predictor, device)
        return super().to(device)
