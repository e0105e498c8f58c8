"""A Faster R-CNN as an extractor: its proposals are the regions, and its box head describes them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision.models.detection.image_list import ImageList
from torchvision.transforms.functional import pil_to_tensor

from fsodcg.errors import InputError
from fsodcg.extractors.backbones import body_named
from fsodcg.extractors.checkpoints import FORMAT, KEY, NAMING, Checkpoint, SavedDetector
from fsodcg.extractors.detectron2 import is_detectron2, read_detectron2
from fsodcg.extractors.extractor import Extractor
from fsodcg.extractors.predictor import Predictor
from fsodcg.extractors.rcnn_network import Architecture, Network, rescaled
from fsodcg.extractors.torchvision_models import BACKGROUND, builders, known, published_file, read_torchvision
from fsodcg.structures import Detections, Regions

# Each of torchvision's ResNet-50 builders, with a key that tells its weights from those of the others before it.
_TORCHVISION = {
    "fasterrcnn_resnet50_fpn_v2": "roi_heads.box_head.0.0.weight",
    "fasterrcnn_resnet50_fpn": "roi_heads.box_head.fc6.weight",
}


class FasterRCNN(Extractor):
    """The base detector of the published methods.

    Args:
        checkpoint: A file from `BasePretraining`, TFA's base checkpoint, or a state dict of torchvision's
            `fasterrcnn_resnet50_fpn` or `fasterrcnn_resnet50_fpn_v2`; or one of those two names, for its COCO weights.
        classes: The class names, without background, for a file that holds none. By default COCO's.
        revision: Refuse any weights but those with this hash.
    """

    def __init__(self, checkpoint: str, classes: Sequence[str] | None = None, revision: str | None = None) -> None:
        by_name = checkpoint in _TORCHVISION
        if checkpoint in builders() and not by_name:
            raise InputError(f"FasterRCNN takes {' or '.join(_TORCHVISION)}; use TorchvisionDetector for {checkpoint}")
        file = Checkpoint.open(published_file(checkpoint) if by_name else checkpoint, revision)
        self._saved = _read(file, classes)
        self._settings = {
            "checkpoint": checkpoint if by_name else str(file.path),
            "classes": list(classes) if classes else None,
            "revision": file.revision,
        }
        self._last: tuple[Tensor, ImageList, dict[str, Tensor]] | None = None

    @cached_property
    def network(self) -> Any:
        return self._saved.load().to(self.device)

    @property
    def classes(self) -> Sequence[str]:
        return known(self._saved.labels)

    def settings(self) -> dict[str, Any]:
        return dict(self._settings)

    def identity(self) -> dict[str, Any]:
        return {"revision": self._settings["revision"]}

    @torch.no_grad()
    def extract(self, image: Image.Image) -> Regions:
        pixels = self.network.pixels(image) if isinstance(self.network, Network) else pil_to_tensor(image)
        pixels = pixels.to(self.device)
        batch, maps = self._encode(pixels)
        (proposals,), _ = self.network.rpn(batch, maps)
        boxes = rescaled(proposals, batch.image_sizes[0][::-1], image.size)
        # At full size the feature maps take 90 MB. The pixels take 3, and give them again when `describe` needs them.
        return Regions(boxes, self._pool(batch, maps, proposals), image.size, {"pixels": pixels})

    @torch.no_grad()
    def describe(self, regions: Regions, boxes: Tensor | None = None) -> Tensor:
        if boxes is None:
            return regions.features
        batch, maps = self._encode(regions.maps["pixels"])
        return self._pool(batch, maps, rescaled(boxes.float(), regions.size, batch.image_sizes[0][::-1]))

    @cached_property
    def _predictor(self) -> Predictor:
        def matrix(layer: str) -> Tensor:
            weight, bias = (self._saved.state[f"roi_heads.box_predictor.{layer}.{part}"] for part in ("weight", "bias"))
            return torch.cat([weight.T, bias[None]]).float()

        outputs = [self._saved.labels.index(name) for name in self.classes]
        regressor = matrix("bbox_pred").unflatten(1, (-1, 4))[:, outputs].flatten(1)
        return Predictor(tuple(self.classes), matrix("cls_score")[:, [*outputs, 0]], regressor)

    @property
    def predictor(self) -> Predictor | None:
        return self.box_layers

    @property
    def box_layers(self) -> Predictor:
        head = self._predictor
        return replace(head, classifier=head.classifier.to(self.device), regressor=head.regressor.to(self.device))

    def detect(self, regions: Regions) -> Detections:
        boxes, scores, labels, _ = self.box_layers.detect(regions.features, regions.boxes, regions.size)
        return Detections.of(boxes, scores, labels, self.classes, novel=False)

    def _encode(self, pixels: Tensor) -> tuple[ImageList, dict[str, Tensor]]:
        """The network's input and feature maps. The last image's are kept, as its boxes are often described next."""
        last = self._last
        if last is None or last[0].device != pixels.device or not torch.equal(last[0], pixels):
            batch, _ = self.network.transform([pixels / 255])
            self._last = last = pixels, batch, self.network.backbone(batch.tensors)
        return last[1:]

    def _pool(self, batch: ImageList, maps: dict[str, Tensor], boxes: Tensor) -> Tensor:
        heads = self.network.roi_heads
        return heads.box_head(heads.box_roi_pool(maps, [boxes], batch.image_sizes))


def _read(file: Checkpoint, classes: Sequence[str] | None) -> SavedDetector:
    saved = _read_ours(file) if KEY in file.content else _read_foreign(file, classes)
    outputs = len(saved.state.get("roi_heads.box_predictor.cls_score.bias", ()))
    if outputs != len(saved.labels) or (classes and len(set(classes)) < len(classes)):
        raise InputError(f"{file.path} has {outputs - 1} classes; give as many different names {NAMING}")
    return saved


def _read_ours(file: Checkpoint) -> SavedDetector:
    described = file.content[KEY]
    try:
        newer = described["format"] > FORMAT
        if not newer:
            architecture, names = Architecture(**described["architecture"]), list(described["classes"])
    except (KeyError, TypeError) as error:
        raise InputError(f"{file.path} describes its network wrongly ({error}); pretrain again") from None
    if newer:
        raise InputError(f"{file.path} was written by a newer fsodcg; upgrade it")

    def build() -> Network:
        return Network(body_named(architecture.backbone, pretrained=False), architecture, len(names))

    state = {key.removeprefix("network."): value for key, value in file.state.items()}
    return SavedDetector(file.path, [BACKGROUND, *names], state, build)


def _read_foreign(file: Checkpoint, classes: Sequence[str] | None) -> SavedDetector:
    if is_detectron2(file):
        return read_detectron2(file, classes)
    state = file.state
    for builder, key in _TORCHVISION.items():
        if key in state and "backbone.body.layer1.0.conv3.weight" in state:
            return read_torchvision(builder, file, classes, {})
    raise InputError(
        f"{file.path} is no Faster R-CNN from `fsodcg fit`, TFA or torchvision's ResNet-50 builders; "
        "give another torchvision detector as BUILDER:FILE"
    )
