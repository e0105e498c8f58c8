"""A feature pyramid over any convolutional network of timm or torchvision."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import torch
import torchvision
from torch import Tensor, nn
from torchvision.ops import FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from fsodcg.errors import InputError

_PROBE = 64  # side of the blank image that reveals a network's strides and widths


class Pyramid(nn.Module):
    """An FPN over a `body` that returns one map for each stage. One coarser level is added for proposals."""

    def __init__(self, body: nn.Module, strides: Sequence[int], channels: int) -> None:
        super().__init__()
        self.body, self.strides, self.out_channels = body, tuple(strides), channels
        self.fixed_statistics = False
        with torch.no_grad():
            stages = self._probe()
        if not set(strides) <= set(stages):
            raise InputError(
                f"the backbone has maps at strides {sorted(stages)}, not {list(strides)}; choose from those"
            )
        self.fpn = FeaturePyramidNetwork([stages[stride].shape[1] for stride in strides], channels, LastLevelMaxPool())

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        stages = self._stages(images, learning=self.training and not self.fixed_statistics)
        maps = self.fpn({str(level): stages[stride] for level, stride in enumerate(self.strides)})
        return {name: level.float() for name, level in maps.items()}

    def freeze(self, stride: int, statistics: bool) -> None:
        """Stop training the stages up to `stride` and, if asked, every batch norm."""
        self.fixed_statistics = statistics
        with torch.enable_grad():
            stages = self._probe()
            early = set().union(*(self._parameters_behind(stages[step]) for step in stages if step <= stride))
            # Layers past the last level get no gradient, which DDP does not allow of a trainable one.
            trained = self._parameters_behind(stages[self.strides[-1]]) - early
        for parameter in self.body.parameters():
            parameter.requires_grad_(parameter in trained)
        for module in self.body.modules():
            if statistics and isinstance(module, nn.BatchNorm2d):
                module.requires_grad_(False)

    def _stages(self, images: Tensor, learning: bool) -> dict[int, Tensor]:
        self.body.train(learning)
        maps = self.body(images.contiguous(memory_format=torch.channels_last))
        return {images.shape[-1] // stage.shape[-1]: stage for stage in maps}

    def _probe(self) -> dict[int, Tensor]:
        try:
            stages = self._stages(torch.zeros(1, 3, _PROBE, _PROBE), learning=False)
            fits = all(stage.shape[2:] == (_PROBE / stride,) * 2 for stride, stage in stages.items() if stride)
        except (RuntimeError, AssertionError):  # transformers insist on one image size
            fits = False
        if not fits or 0 in stages:
            raise InputError("the backbone gives no maps that halve stage by stage; choose a convolutional one")
        self.body.train(self.training)
        return stages

    def _parameters_behind(self, stage: Tensor) -> set[nn.Parameter]:
        parameters = list(self.body.parameters())
        gradients = torch.autograd.grad(stage.sum(), parameters, retain_graph=True, allow_unused=True)
        return {parameter for parameter, gradient in zip(parameters, gradients, strict=True) if gradient is not None}


class Stages(nn.Sequential):
    """Layers in a row, which return their last output of each size."""

    def forward(self, maps: Tensor) -> list[Tensor]:
        last = {}
        for layer in self:
            maps = layer(maps)
            last[maps.shape[2:]] = maps
        return list(last.values())


def body_named(name: str, pretrained: bool) -> nn.Module:
    """The stages of `timm/NAME` or `torchvision/NAME`, with ImageNet weights or random ones."""
    library, _, model = name.partition("/")
    if library == "torchvision" and model in torchvision.models.list_models(torchvision.models):
        build = _torchvision_body
    elif library == "timm" and _is_in_timm(model):
        build = _timm_body
    else:
        raise InputError(f"{name!r} is no backbone; give timm/NAME or torchvision/NAME, such as torchvision/resnet101")
    try:
        return build(model, pretrained)
    except Exception as error:  # the hub's client, urllib and each model have errors of their own
        remedy = "put its weights in the library's cache or set pretrained to false" if pretrained else "choose another"
        raise InputError(f"cannot get the backbone {name} ({type(error).__name__}); {remedy}") from error


def _is_in_timm(model: str) -> bool:
    import timm

    return timm.is_model(model) and ":" not in model  # a prefix would fetch a configuration from elsewhere


def _timm_body(model: str, pretrained: bool) -> nn.Module:
    import timm

    return timm.create_model(model, pretrained=pretrained, features_only=True)


def _torchvision_body(model: str, pretrained: bool) -> nn.Module:
    # The first weights, not the default ones: torchvision's own detectors and their schedules start from these.
    weights = next(iter(torchvision.models.get_model_weights(model))) if pretrained else None
    layers = _layers(torchvision.models.get_model(model, weights=weights))
    return Stages(*takewhile(lambda layer: not isinstance(layer, nn.AdaptiveAvgPool2d | nn.Linear), layers))


def _layers(classifier: nn.Module) -> Iterator[nn.Module]:
    for name, child in classifier.named_children():
        if name != "classifier":
            yield from child.children() if name in ("features", "layers", "trunk_output") else [child]
