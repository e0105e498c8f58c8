"""An extractor with no weights, for generated scenes: quick configurations and tests run on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image
from skimage.measure import label, regionprops
from torch import Tensor
from torchvision.ops import roi_align

from fsodcg.boxes import centres, clip, from_centres, sizes
from fsodcg.extractors.extractor import Extractor
from fsodcg.structures import Detections, Regions

_SIDE = 96  # it sees every image at this size, as a real network has a size of its own
_PRIMARIES = {"red": 0, "green": 1, "blue": 2}


class ColourBlobs(Extractor):
    """Proposes boxes on and around coloured blobs, and a grid; describes them by coarse colour layout.

    Args:
        classes: Base classes, among red, green and blue.
    """

    threshold = 0.3

    def __init__(self, classes: Sequence[str] = ("red",)) -> None:
        self._classes = tuple(classes)

    @property
    def classes(self) -> Sequence[str]:
        return self._classes

    def settings(self) -> dict[str, Any]:
        return {"classes": list(self._classes)}

    def extract(self, image: Image.Image) -> Regions:
        pixels = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.BOX), dtype=np.float32) / 255
        colour = pixels - pixels.mean(2, keepdims=True)
        found = regionprops(label(np.abs(colour).max(2) > 0.12))
        blobs = torch.tensor([blob.bbox for blob in found if blob.area >= 9]).reshape(-1, 4)[:, [1, 0, 3, 2]].float()
        middle, size = centres(blobs), sizes(blobs)
        near = [from_centres(middle + shift * size, growth * size) for shift, growth in [(0.1, 1), (0, 1.5), (0, 0.6)]]
        steps = torch.arange(12.0, _SIDE, 24)
        grid = from_centres(torch.cartesian_prod(steps, steps), torch.tensor(24.0))
        boxes = clip(torch.cat([blobs, *near, grid]), (_SIDE, _SIDE)) * torch.tensor(image.size * 2) / _SIDE
        maps = {"colour": torch.from_numpy(colour).permute(2, 0, 1).contiguous(), "blobs": torch.tensor(len(blobs))}
        regions = Regions(boxes, boxes, image.size, maps)
        return Regions(boxes, self.describe(regions, boxes), image.size, maps).to(self.device)

    def describe(self, regions: Regions, boxes: Tensor | None = None) -> Tensor:
        if boxes is None:
            return regions.features
        boxes = boxes * _SIDE / boxes.new_tensor(regions.size * 2)
        colour = regions.maps["colour"]
        channels = torch.cat([colour.relu(), (-colour).relu()])[None]
        wider = from_centres(centres(boxes), 1.6 * sizes(boxes))
        inside = roi_align(channels, [boxes], 3, sampling_ratio=3, aligned=True).flatten(1)
        around = roi_align(channels, [wider], 1, sampling_ratio=8, aligned=True).flatten(1)
        return 4 * torch.cat([inside, 3 * around], dim=1)

    def detect(self, regions: Regions) -> Detections:
        blobs = int(regions.maps["blobs"])
        middle = regions.features[:blobs, :27].unflatten(1, (3, 9))[:, :, 4]
        scores = (middle[:, [_PRIMARIES[name] for name in self._classes]] / 2).tanh()
        rows, labels = (scores > 0.05).nonzero(as_tuple=True)
        return Detections.of(regions.boxes[rows], scores[rows, labels], labels, self._classes, novel=False)
