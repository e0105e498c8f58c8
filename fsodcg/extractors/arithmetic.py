"""Running a transformer in the number format that the hardware multiplies fastest."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from fsodcg.errors import InputError
from fsodcg.hardware import has_bfloat16, has_onednn

Precision = Literal["auto", "float32", "bfloat16", "float16", "int8"]


def choose_precision(wanted: Precision, device: torch.device) -> str:
    if wanted == "int8" and not has_onednn(device):
        raise InputError("int8 runs on x86 processors only; choose another precision")
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "float16"
    if has_onednn(device):
        return "bfloat16" if has_bfloat16(device) else "int8"
    return "float32"


def convert(layers: nn.Module, precision: str, device: torch.device) -> None:
    """Change a stack of transformer layers, which is on `device`, to `precision` in place."""
    if precision == "int8":
        _replace_linears(layers, Int8Linear)
        return
    layers.to(getattr(torch, precision))
    if precision == "bfloat16" and has_bfloat16(device):
        _replace_linears(layers, PackedLinear)


class PackedLinear(nn.Module):
    """A linear layer whose weights are laid out for oneDNN once, not at every call."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight, 1024), linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


class Int8Linear(nn.Module):
    """A linear layer on (images, tokens, width) in 8-bit integers, with a scale for each token and for each output.

    One scale for all tokens would be spent on the few huge ones that vision transformers have. An MLP's two layers
    cause most of the error, so each gets more care. The one that widens takes what an image's tokens share round in
    float32. The one that narrows follows an activation: few codes go to negative inputs, and it overwrites them.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.bias, self.narrows = linear.bias, linear.out_features < linear.in_features
        self.exact = linear.weight if linear.out_features > linear.in_features else None
        self.zero = 32 if self.narrows else 128
        # Short of 127, because processors without VNNI add pairs of products in 16 bits, and clip the sum.
        self.scales = linear.weight.abs().amax(1).clamp_min(1e-12) / 105
        self.zeros = torch.zeros_like(self.scales, dtype=torch.long)
        codes = (linear.weight / self.scales[:, None]).round()
        self.offset = -self.zero * codes.sum(1) * self.scales  # oneDNN would sum this again at every call
        self.packed = torch.ops.onednn.qlinear_prepack(codes.to(torch.int8), [1024, linear.in_features])

    def forward(self, inputs: Tensor) -> Tensor:
        shared: Tensor = self.bias
        if self.exact is not None:
            mean = inputs.mean(1, keepdim=True)
            inputs, shared = inputs - mean, functional.linear(mean, self.exact, self.bias)
        highest, lowest = inputs.amax(-1, keepdim=True), inputs.amin(-1, keepdim=True)
        scale = torch.maximum(highest / (255 - self.zero), lowest / -self.zero).clamp_min(1e-12)
        codes = torch.mul(inputs, 1 / scale, out=inputs if self.narrows else None).add_(self.zero + 0.5)
        codes = codes.short().byte()  # twice as fast as the direct conversion
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, self.packed, self.scales, self.zeros, self.offset, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(shared, products, scale, out=products)


def attend_by_head(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    """Unmasked attention, one head at a time so that its scores stay in the processor's cache."""
    heads = zip(*(part.flatten(0, 1) for part in (query * scaling, key, value)), strict=True)
    mixed = torch.stack([(queries @ keys.T).softmax(-1) @ values for queries, keys, values in heads])
    return mixed.view(query.shape).transpose(1, 2).contiguous(), None


def _replace_linears(module: nn.Module, kind: type[PackedLinear | Int8Linear]) -> None:
    for name, child in module.named_children():
        if isinstance(child, nn.Linear):
            setattr(module, name, kind(child))
        else:
            _replace_linears(child, kind)
