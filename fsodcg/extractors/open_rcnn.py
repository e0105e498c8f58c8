"""A Faster R-CNN that also looks where, and at what, its base classes taught it to ignore."""

from dataclasses import replace

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from fsodcg.boxes import from_centres
from fsodcg.extractors.extractor import Block
from fsodcg.extractors.faster_rcnn import FasterRCNN
from fsodcg.extractors.pooling import pool, pooled_blocks
from fsodcg.structures import Detections, Regions

_SHARES = (0.33, 0.5, 0.7, 0.95)  # the grid boxes' widths and heights, as shares of the image's


class OpenFasterRCNN(FasterRCNN):
    """For the default method. Its base detections are `FasterRCNN`'s, whose arguments it takes.

    The proposal network passes over large objects of other classes, so a grid of boxes is added, each moved by the
    box head. The box head forgets what tells other classes apart, so the backbone's last map is pooled too.
    """

    @property
    def predictor(self) -> None:
        """The published methods' weights do not fit these rows."""

    @torch.no_grad()
    def extract(self, image: Image.Image) -> Regions:
        stages: list[Tensor] = []
        self._last = None
        with self.network.backbone.fpn.register_forward_pre_hook(lambda _, given: stages.extend(given[0].values())):
            regions = super().extract(image)
        batch, _ = self._encode(regions.maps["pixels"])
        rows, columns = (-(-side * stages[-1].shape[3] // batch.tensors.shape[3]) for side in batch.image_sizes[0])
        patches = stages[-1][0, :, :rows, :columns].permute(1, 2, 0)  # without the padding

        grid = _grid().to(regions.boxes) * regions.boxes.new_tensor(image.size * 2)
        rows_of_grid, head = super().describe(regions, grid), self.box_layers
        likeliest = head.probabilities(rows_of_grid)[:, :-1].argmax(1)
        added = head.moved(rows_of_grid, grid, image.size).take_along_dim(likeliest[:, None, None], dim=1)[:, 0]
        features = torch.cat([regions.features, super().describe(regions, added)])
        return Regions(torch.cat([regions.boxes, added]), features, image.size, regions.maps | {"patches": patches})

    def describe(self, regions: Regions, boxes: Tensor | None = None) -> Tensor:
        own = functional.normalize(super().describe(regions, boxes), dim=1)
        boxes = regions.boxes if boxes is None else boxes
        return torch.cat([own, pool(regions.maps["patches"], boxes / boxes.new_tensor(regions.size * 2))], dim=1)

    def blocks(self, width: int) -> list[Block]:
        own = len(self.box_layers.classifier) - 1
        return [Block(0, own), *pooled_blocks(own, width)]

    def detect(self, regions: Regions) -> Detections:
        proposals = slice(-len(_grid()))
        return super().detect(replace(regions, boxes=regions.boxes[proposals], features=regions.features[proposals]))


def _grid() -> Tensor:
    """Boxes as shares of the picture, a quarter of their size apart."""
    spans = torch.tensor(
        [
            (middle, share)
            for share in _SHARES
            for middle in torch.linspace(share / 2, 1 - share / 2, round(4 / share) - 3).tolist()
        ]
    )
    pairs = spans[torch.cartesian_prod(*[torch.arange(len(spans))] * 2)]
    return from_centres(pairs[..., 0], pairs[..., 1])
