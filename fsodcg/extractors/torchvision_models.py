"""torchvision's detectors, by the name of their builder, with its COCO weights or with those of a file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torchvision import models
from torchvision.ops import FrozenBatchNorm2d

from fsodcg.errors import InputError
from fsodcg.extractors.checkpoints import Checkpoint, SavedDetector

BACKGROUND = "__background__"
# Their builders set the batch norms' epsilon to 0 for the COCO weights, which predate it.
_WITHOUT_EPSILON = {f"{family}_resnet50_fpn" for family in ("fasterrcnn", "maskrcnn", "keypointrcnn", "retinanet")}


def builders() -> list[str]:
    return models.list_models(models.detection)


def known(labels: Sequence[str]) -> list[str]:
    """The classes among a detector's outputs: COCO's ids have gaps, which are filled with "N/A"."""
    return [label for label in dict.fromkeys(labels) if label not in (BACKGROUND, "N/A")]


def published_file(builder: str) -> Path:
    """The builder's COCO weights in torch's cache, downloaded if need be."""
    url = _published(builder).url
    file = Path(torch.hub.get_dir(), "checkpoints", url.rpartition("/")[2])
    if not file.is_file():
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(url, str(file), _published_hash(builder))
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot download {url} ({error}); get it elsewhere and give {builder}:FILE") from None
    return file


def read_torchvision(
    builder: str, checkpoint: Checkpoint, classes: Sequence[str] | None, options: Mapping[str, Any]
) -> SavedDetector:
    """`classes` name the outputs after background; by default they are those of the COCO weights."""
    state = checkpoint.state
    labels = [BACKGROUND, *(classes or _published(builder).meta["categories"][1:])]
    published = checkpoint.revision.startswith(f"sha256:{_published_hash(builder)}")

    def build() -> nn.Module:
        network = models.get_model(builder, weights=None, weights_backbone=None, num_classes=len(labels), **options)
        if not any(key.endswith("num_batches_tracked") for key in state):
            _freeze_norms(network, eps=0.0 if published and builder in _WITHOUT_EPSILON else None)
        return network

    return SavedDetector(checkpoint.path, labels, state, build)


def _published(builder: str) -> Any:
    if builder not in builders():
        raise InputError(f"torchvision has no detector {builder!r}; choose from {', '.join(builders())}")
    return models.get_model_weights(builder)["DEFAULT"]


def _published_hash(builder: str) -> str:
    return Path(_published(builder).url).stem.rpartition("-")[2]


def _freeze_norms(module: nn.Module, eps: float | None) -> None:
    """Builders use frozen batch norms only when they load weights themselves, and those round differently."""
    for name, child in module.named_children():
        if isinstance(child, nn.BatchNorm2d):
            setattr(module, name, FrozenBatchNorm2d(child.num_features, child.eps if eps is None else eps))
        _freeze_norms(child, eps)
