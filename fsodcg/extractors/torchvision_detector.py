"""Any of torchvision's detectors as an extractor, run by its own forward pass."""

import copy
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.ops import roi_align
from torchvision.transforms.functional import to_tensor

from fsodcg.boxes import sizes
from fsodcg.errors import InputError
from fsodcg.extractors.checkpoints import Checkpoint
from fsodcg.extractors.rcnn_network import rescaled
from fsodcg.extractors.recorded import RecordedDetector
from fsodcg.extractors.torchvision_models import BACKGROUND, published_file, read_torchvision
from fsodcg.structures import Regions

_CANDIDATES = 300  # regions of a one-stage detector


class TorchvisionDetector(RecordedDetector):
    """The regions of an R-CNN are its proposals; those of a one-stage detector are its best boxes, however weak.

    Args:
        builder: A function of `torchvision.models.detection`, such as `retinanet_resnet50_fpn`.
        weights: A file with its state dict. By default its COCO weights, which are downloaded once.
        classes: The names of labels 1, 2, ...; by default COCO's.
        options: Further arguments of the builder, such as `min_size`.
        revision: Refuse any weights but those with this hash.
    """

    def __init__(
        self,
        builder: str,
        weights: str | None = None,
        classes: Sequence[str] | None = None,
        options: dict[str, Any] | None = None,
        revision: str | None = None,
    ) -> None:
        file = Checkpoint.open(weights or published_file(builder), revision)
        self._saved = read_torchvision(builder, file, classes, options or {})
        self.labels = self._saved.labels
        self._settings = {
            "builder": builder,
            "weights": str(file.path) if weights else None,
            "classes": list(classes) if classes else None,
            "options": options,
            "revision": file.revision,
        }

    @cached_property
    def network(self) -> Any:
        network: Any = self._saved.load()
        if hasattr(network, "roi_heads"):  # masks change no box, and a hundred of a large photo fill the memory
            network.roi_heads.mask_roi_pool = network.roi_heads.keypoint_roi_pool = None
        return network.to(self.device)

    def settings(self) -> dict[str, Any]:
        return dict(self._settings)

    def identity(self) -> dict[str, Any]:
        return {key: self._settings[key] for key in ("builder", "options", "revision")}

    @torch.no_grad()
    def extract(self, image: Image.Image) -> Regions:
        run = _two_stages if hasattr(self.network, "roi_heads") else _one_stage
        found, boxes, features, (height, width) = run(self.network.eval(), to_tensor(image).to(self.device))
        return Regions(rescaled(boxes, (width, height), image.size), features, image.size, self.record(found))


class TorchvisionModel(TorchvisionDetector):
    """A detector that is already built, with any backbone and anchors. It is put in evaluation mode.

    No file can describe it, so a model that is taught on it cannot be saved.

    Args:
        model: An R-CNN, RetinaNet, FCOS or SSD of `torchvision.models.detection`.
        classes: The names of labels 1, 2, ...
    """

    def __init__(self, model: nn.Module, classes: Sequence[str]) -> None:
        if not (hasattr(model, "transform") and any(hasattr(model, part) for part in ("roi_heads", "head"))):
            raise InputError(f"a {type(model).__name__} is no torchvision detector; write an Extractor for it")
        self.network, self.labels = model, [BACKGROUND, *classes]
        self.device = next(model.parameters()).device
        self._token = uuid.uuid4().hex  # any attribute may change its output, so no other run shares its cache entries

    def settings(self) -> dict[str, Any]:
        raise InputError(
            "a detector that was built in Python cannot be saved; "
            "save its state dict and use TorchvisionDetector(builder, weights, classes, options)"
        )

    def identity(self) -> dict[str, Any]:
        return {"token": self._token}


Pass = tuple[dict[str, Tensor], Tensor, Tensor, tuple[int, int]]
"""The model's detections; the regions' boxes and features; the height and width that those boxes refer to."""


def _two_stages(model: Any, image: Tensor) -> Pass:
    found, ((batch, _), ((proposals,), _), features) = _run(
        model, image, model.transform, model.rpn, model.roi_heads.box_head
    )
    return found, proposals, features.flatten(1), batch.image_sizes[0]


def _one_stage(model: Any, image: Tensor) -> Pass:
    # Shallow copies share the weights and leave the user's model as it is.
    watched, lenient, candidates = copy.copy(model), copy.copy(model), []
    lenient.score_thresh, lenient.detections_per_img = 0.0, _CANDIDATES

    def postprocess(*outputs: Any) -> Any:
        candidates.extend(lenient.postprocess_detections(*outputs))
        return model.postprocess_detections(*outputs)

    watched.postprocess_detections = postprocess
    found, ((batch, _), maps) = _run(watched, image, model.transform, model.backbone)
    boxes = candidates[0]["boxes"].unique(dim=0)  # one box comes once for each of its classes
    boxes = boxes[(sizes(boxes) > 0).all(1)]
    height, width = batch.tensors.shape[2:]
    levels = [maps] if isinstance(maps, Tensor) else list(maps.values())[:2]  # coarser ones blur all but huge boxes
    pooled = [
        roi_align(level, [rescaled(boxes, (width, height), level.shape[:1:-1])], 2, aligned=True) for level in levels
    ]
    return found, boxes, torch.cat(pooled, 1).flatten(1), batch.image_sizes[0]


def _run(model: nn.Module, image: Tensor, *parts: nn.Module) -> tuple[dict[str, Tensor], list[Any]]:
    """The model's detections, and what each of these parts of it returned on the way."""
    outputs: dict[nn.Module, Any] = {}
    with ExitStack() as hooks:
        for part in parts:
            hooks.enter_context(part.register_forward_hook(lambda part, _, output: outputs.update({part: output})))
        (found,) = model([image])
    return found, [outputs[part] for part in parts]
