"""What the rest of the library asks of a frozen network."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from PIL import Image
from torch import Tensor

from fsodcg.boxes import iou
from fsodcg.extractors.predictor import Predictor
from fsodcg.structures import Detections, Regions


@dataclass(frozen=True)
class Block:
    """A run of features that are scaled together."""

    start: int
    stop: int
    scale: float = 1.0  # its weight beside the other blocks
    borrowed: bool = False  # whether a box that is no region takes them from the nearest one
    part: Literal["inside", "core", "ring"] | None = None  # for three blocks that pool `maps["patches"]`: where

    @property
    def columns(self) -> slice:
        return slice(self.start, self.stop)


class Extractor(ABC):
    """Turns an image into regions. Only `extract` must be written; the other methods have defaults.

    Load networks on first use, so that work served from the cache never pays for them.
    """

    device = torch.device("cpu")
    threshold = 0.5  # base detections that score less are hidden by default

    @abstractmethod
    def extract(self, image: Image.Image) -> Regions:
        """The regions of an upright RGB image, on `self.device`."""

    def extract_batch(self, images: Sequence[Image.Image]) -> list[Regions]:
        return [self.extract(image) for image in images]

    def describe(self, regions: Regions, boxes: Tensor | None = None) -> Tensor:
        """(N, D) float32: the rows that heads see, for the regions' own boxes or for any others.

        By default another box borrows the features of the region that overlaps it most.
        """
        if boxes is None:
            return regions.features.float()
        return regions.features[iou(boxes, regions.boxes).argmax(1)].float()

    def blocks(self, width: int) -> list[Block]:
        """How rows of `width` features are made up."""
        return [Block(0, width, 1.8, borrowed=type(self).describe is Extractor.describe)]

    def objectness(self, rows: Tensor) -> Tensor:
        """(N,): a logit for each row being any object at all."""
        return rows.new_zeros(len(rows))

    @property
    def classes(self) -> Sequence[str]:
        """The base classes."""
        return ()

    def detect(self, regions: Regions) -> Detections:
        """The base detections, down to a low score."""
        return Detections.empty()

    @property
    def predictor(self) -> Predictor | None:
        """The softmax and box weights behind `detect`, if it has such; the thesis's methods start from them."""
        return None

    def embed_names(self, names: Sequence[str]) -> Tensor:
        """(C, E): class names as text. E is 0 for a network that reads none."""
        return torch.zeros(len(names), 0, device=self.device)

    def score_names(self, rows: Tensor, embeddings: Tensor) -> Tensor:
        """(..., C): the logit of each embedded name on rows from `describe`."""
        return rows.new_zeros(*rows.shape[:-1], len(embeddings))

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments, as JSON, that give these same features again."""
        return {}

    def identity(self) -> dict[str, Any]:
        """All that `extract` depends on besides the image."""
        return self.settings()

    def fingerprint(self) -> str:
        described = [type(self).__module__, type(self).__qualname__, self.device.type, self.identity()]
        return hashlib.sha256(json.dumps(described, sort_keys=True).encode()).hexdigest()

    def to(self, device: torch.device | str) -> "Extractor":
        """Choose the device. Networks that are already loaded, as attributes, move with it."""
        self.device = torch.device(device)
        for value in vars(self).values():
            if isinstance(value, torch.nn.Module):
                value.to(self.device)
        return self
