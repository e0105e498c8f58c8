"""torchvision's Faster R-CNN with Detectron2's geometry, in which the published few-shot methods were measured."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torchvision.models.detection import faster_rcnn
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.transform import GeneralizedRCNNTransform
from torchvision.ops import roi_align
from torchvision.transforms.functional import pil_to_tensor

from fsodcg.boxes import areas, from_centres
from fsodcg.errors import InputError
from fsodcg.extractors.backbones import Pyramid

_ASPECTS = (0.5, 1.0, 2.0)  # height over width
_CELLS = 7  # a region is pooled to this many cells a side


@dataclass
class Architecture:
    """The shape of a Faster R-CNN. The defaults are TFA's.

    Args:
        backbone: `timm/NAME` or `torchvision/NAME` of a convolutional network.
        strides: The backbone's maps that feed the pyramid; each is twice the one before, up to 32.
        channels: Width of the pyramid.
        head_width: Width of the box head, and so of a region's features.
        anchor_scales: Anchor sizes, in strides of their level.
        short_side: Images are resized so that their shorter side has this many pixels,
        long_side: unless their longer side would then exceed this.
        proposals: Regions an image.
        sampled_regions: Regions an image that the box head trains on.
    """

    backbone: str = "torchvision/resnet101"
    strides: list[int] = field(default_factory=lambda: [4, 8, 16, 32])
    channels: int = 256
    head_width: int = 1024
    anchor_scales: list[float] = field(default_factory=lambda: [8.0])
    short_side: int = 800
    long_side: int = 1333
    proposals: int = 1000
    sampled_regions: int = 512

    def __post_init__(self) -> None:
        if not self.strides or f" {' '.join(map(str, self.strides))} " not in " 2 4 8 16 32 ":
            raise InputError(f"strides {self.strides} must double from one to the next, up to 32, as in [8, 16, 32]")


class Network(faster_rcnn.FasterRCNN):
    """Takes images that `pixels` has resized. Class 0 is background."""

    def __init__(self, body: nn.Module, architecture: Architecture, classes: int) -> None:
        strides, channels, width = architecture.strides, architecture.channels, architecture.head_width
        super().__init__(
            Pyramid(body, strides, channels),
            rpn_head=faster_rcnn.RPNHead(channels, len(architecture.anchor_scales) * len(_ASPECTS)),
            rpn_pre_nms_top_n_train=2 * architecture.proposals,
            rpn_pre_nms_top_n_test=architecture.proposals,
            rpn_post_nms_top_n_train=architecture.proposals,
            rpn_post_nms_top_n_test=architecture.proposals,
            box_head=faster_rcnn.TwoMLPHead(channels * _CELLS**2, width),
            box_predictor=faster_rcnn.FastRCNNPredictor(width, classes + 1),
            box_batch_size_per_image=architecture.sampled_regions,
        )
        self.architecture = architecture
        self.transform = Normalise((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
        self.rpn.anchor_generator = _Anchors([*strides, 2 * strides[-1]], architecture.anchor_scales)
        self.roi_heads.box_roi_pool = _AlignedPool(strides)
        # torchvision decodes boxes in the dtype of these outputs, and bfloat16 cannot tell pixel 512 from 514.
        self.rpn.head.register_forward_hook(_levels_in_float32)
        self.roi_heads.box_predictor.register_forward_hook(_in_float32)

    def pixels(self, image: Image.Image, short_side: int | None = None) -> Tensor:
        """(3, H, W) uint8: the image at the network's size."""
        short_side = short_side or self.architecture.short_side
        scale = min(short_side / min(image.size), self.architecture.long_side / max(image.size))
        width, height = (max(1, int(side * scale + 0.5)) for side in image.size)
        return pil_to_tensor(image.resize((width, height), Image.Resampling.BILINEAR))


class Normalise(GeneralizedRCNNTransform):
    """Normalises and pads RGB images in [0, 1], and leaves their size alone."""

    def __init__(self, mean: Sequence[float], deviation: Sequence[float]) -> None:
        super().__init__(0, 0, mean, deviation)

    def resize(self, image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
        return image, target


class _Anchors(nn.Module):
    """torchvision rounds anchors and guesses strides from the image's size; these are exact."""

    def __init__(self, strides: Sequence[int], scales: Sequence[float]) -> None:
        super().__init__()
        self.strides = strides
        self.shapes = [(scale / aspect**0.5, scale * aspect**0.5) for scale in scales for aspect in _ASPECTS]

    def forward(self, images: ImageList, maps: list[Tensor]) -> list[Tensor]:
        levels = []
        for stride, level in zip(self.strides, maps, strict=True):
            cells = torch.cartesian_prod(*(torch.arange(side, device=level.device) for side in level.shape[2:]))
            levels.append(stride * from_centres(cells.flip(1)[:, None], level.new_tensor(self.shapes)).flatten(0, 1))
        return [torch.cat(levels)] * len(images.image_sizes)


class _AlignedPool(nn.Module):
    """RoIAlign without torchvision's half-pixel shift, sampling as densely as each box needs."""

    def __init__(self, strides: Sequence[int]) -> None:
        super().__init__()
        self.strides = strides

    def forward(self, maps: dict[str, Tensor], boxes: list[Tensor], sizes: object) -> Tensor:
        rows = torch.cat([nn.functional.pad(part, (1, 0), value=image) for image, part in enumerate(boxes)])
        # FPN's rule: a box of 224 pixels reads stride 16, and one of half that size the next finer level.
        octaves = (areas(rows[:, 1:]).clamp_min(0).sqrt() / 224 + 1e-8).log2().floor()
        wanted = (16 * 2**octaves).clamp(self.strides[0], self.strides[-1])
        pooled = rows.new_zeros(len(rows), maps["0"].shape[1], _CELLS, _CELLS)
        for level, stride in enumerate(self.strides):
            here = wanted == stride
            pooled[here] = roi_align(maps[str(level)], rows[here], _CELLS, 1 / stride, aligned=True)
        return pooled


def _in_float32(module: nn.Module, inputs: object, outputs: Sequence[Tensor]) -> list[Tensor]:
    return [output.float() for output in outputs]


def _levels_in_float32(module: nn.Module, inputs: object, outputs: Sequence[list[Tensor]]) -> list[list[Tensor]]:
    return [_in_float32(module, inputs, levels) for levels in outputs]


def rescaled(boxes: Tensor, old: Sequence[int], new: Sequence[int]) -> Tensor:
    """Boxes of an image of size `old` (width, height), once it has size `new`."""
    return boxes * boxes.new_tensor([new[0] / old[0], new[1] / old[1]] * 2)
