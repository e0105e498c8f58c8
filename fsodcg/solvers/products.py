"""The two matrix products that take nearly all of a solver's time."""

import torch
from torch import Tensor

from fsodcg.hardware import has_bfloat16, has_onednn

_LARGE = 200_000  # entries from which a kernel's speed matters more than its start-up


def push(features: Tensor, weights: Tensor) -> Tensor:
    """`features @ weights`, in the number format of `weights`."""
    is_tracked = torch.is_grad_enabled() and (features.requires_grad or weights.requires_grad)
    if _is_large(features) and has_onednn(features.device) and weights.numel() and not is_tracked:
        return torch.ops.mkldnn._linear_pointwise(features, weights.T.contiguous(), None, "none", [], "")
    return (features @ weights.to(features.dtype)).to(weights.dtype)


def pull(features: Tensor, slope: Tensor) -> Tensor:
    """`features.T @ slope`, reading the large matrix in its own order."""
    return (slope.T.to(features.dtype) @ features).T.to(slope.dtype)


def coarse(features: Tensor) -> Tensor:
    """The features in a shorter format, where that is faster: good enough for a Hessian that is an estimate anyway."""
    return features.bfloat16() if _is_large(features) and has_bfloat16(features.device) else features


def _is_large(features: Tensor) -> bool:
    return not torch.compiler.is_compiling() and features.dtype == torch.float32 and features.numel() >= _LARGE
