"""TFA's published base detector, a Detectron2 checkpoint, as a `Network`. Its tensors give depth and widths."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torchvision.ops import FrozenBatchNorm2d

from fsodcg.data.splits import COCO_CLASSES, NOVEL_CLASSES
from fsodcg.errors import InputError
from fsodcg.extractors.backbones import Stages
from fsodcg.extractors.checkpoints import Checkpoint, SavedDetector
from fsodcg.extractors.rcnn_network import Architecture, Network, Normalise
from fsodcg.extractors.torchvision_models import BACKGROUND

_MEAN = (123.675, 116.28, 103.53)  # red, green, blue, of 255; Detectron2 divides by no deviation
_BODY, _HEAD = "backbone.body", "roi_heads.box_predictor"
_RENAMED = {
    r"backbone\.bottom_up\.stem\.conv1": f"{_BODY}.0",
    r"backbone\.bottom_up\.res(\d)": lambda found: f"{_BODY}.{int(found[1]) + 1}",
    r"backbone\.fpn_lateral(\d)": lambda found: f"backbone.fpn.inner_blocks.{int(found[1]) - 2}.0",
    r"backbone\.fpn_output(\d)": lambda found: f"backbone.fpn.layer_blocks.{int(found[1]) - 2}.0",
    r"proposal_generator\.rpn_head\.conv": "rpn.head.conv.0.0",
    r"proposal_generator\.rpn_head\.objectness_logits": "rpn.head.cls_logits",
    r"proposal_generator\.rpn_head\.anchor_deltas": "rpn.head.bbox_pred",
    r"roi_heads\.box_head\.fc(\d)": lambda found: f"roi_heads.box_head.fc{int(found[1]) + 5}",
}
_UNUSED = ("proposal_generator.anchor_generator.", "pixel_")


def is_detectron2(checkpoint: Checkpoint) -> bool:
    return "backbone.bottom_up.stem.conv1.weight" in checkpoint.state


def read_detectron2(checkpoint: Checkpoint, classes: Sequence[str] | None) -> SavedDetector:
    """Without `classes`, 60 outputs are COCO's base classes and 80 are all of COCO's."""
    state = {_renamed(key): value for key, value in checkpoint.state.items() if not key.startswith(_UNUSED)}
    try:
        state[f"{_BODY}.0.weight"] = state[f"{_BODY}.0.weight"].flip(1)  # it was trained on BGR
        for part in ("weight", "bias"):  # background moves from last to first, and gets box rows that nothing reads
            scores, deltas = state[f"{_HEAD}.cls_score.{part}"], state[f"{_HEAD}.bbox_pred.{part}"]
            state[f"{_HEAD}.cls_score.{part}"] = scores.roll(1, 0)
            state[f"{_HEAD}.bbox_pred.{part}"] = torch.cat([torch.zeros_like(deltas[:4]), deltas])
        outputs, width = state[f"{_HEAD}.cls_score.weight"].shape
        architecture = Architecture(channels=len(state["rpn.head.conv.0.0.weight"]), head_width=width)
        body = _resnet(state)
    except KeyError as error:
        raise InputError(
            f"{checkpoint.path} is a Detectron2 checkpoint without {error}; give TFA's base Faster R-CNN with FPN"
        ) from None
    names = classes or _coco_classes(outputs - 1)

    def build() -> Network:
        network = Network(body, architecture, len(names))
        network.transform = Normalise([value / 255 for value in _MEAN], [1 / 255] * 3)
        return network

    return SavedDetector(checkpoint.path, [BACKGROUND, *names], state, build)


def _renamed(key: str) -> str:
    for old, new in _RENAMED.items():
        key = re.sub(f"^{old}", new, key)  # type: ignore[call-overload]
    return key


def _coco_classes(count: int) -> list[str]:
    return [name for name in COCO_CLASSES if count == 80 or name not in NOVEL_CLASSES["coco"]]


def _resnet(state: dict[str, Tensor]) -> Stages:
    body = Stages(_Convolution(state[f"{_BODY}.0.weight"], stride=2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    for stride in (1, 2, 2, 2):
        stage = f"{_BODY}.{len(body)}"
        blocks = [_Bottleneck(state, f"{stage}.0", stride)]
        while f"{stage}.{len(blocks)}.conv1.weight" in state:
            blocks.append(_Bottleneck(state, f"{stage}.{len(blocks)}", 1))
        body.append(nn.Sequential(*blocks))
    return body


class _Convolution(nn.Conv2d):
    """Shaped like `weight`, with a frozen batch norm."""

    def __init__(self, weight: Tensor, stride: int = 1) -> None:
        outputs, inputs, side, _ = weight.shape
        super().__init__(inputs, outputs, side, stride, side // 2, bias=False)
        self.norm = FrozenBatchNorm2d(outputs)

    def reset_parameters(self) -> None:
        nn.init.zeros_(self.weight)  # the checkpoint fills it

    def forward(self, maps: Tensor) -> Tensor:
        return self.norm(super().forward(maps))


class _Bottleneck(nn.Module):
    """Strides in its first convolution, where torchvision's does in its second."""

    def __init__(self, state: dict[str, Tensor], name: str, stride: int) -> None:
        super().__init__()
        self.conv1 = _Convolution(state[f"{name}.conv1.weight"], stride)
        self.conv2 = _Convolution(state[f"{name}.conv2.weight"])
        self.conv3 = _Convolution(state[f"{name}.conv3.weight"])
        shortcut = state.get(f"{name}.shortcut.weight")
        self.shortcut = nn.Identity() if shortcut is None else _Convolution(shortcut, stride)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.conv3(self.conv2(self.conv1(maps).relu()).relu()) + self.shortcut(maps)).relu()
