"""The two matrix products that take nearly all of a solver's time."""

import torch
from torch import Tensor

from fsodcg.hardware import has_bfloat16, has_onednn

_LARGE = 200_000  # entries from which a kernel's speed matters more than its start-up
_NARROW, _SLICES = 48, 8  # up to this many outputs, `pull` cuts the rows into this many slices


def push(features: Tensor, weights: Tensor) -> Tensor:
    """`features @ weights`, in the number format of `weights`."""
    if _is_tuned(features, weights):
        return torch.ops.mkldnn._linear_pointwise(features, weights.T.contiguous(), None, "none", [], "")
    return (features @ weights.to(features.dtype)).to(weights.dtype)


def pull(features: Tensor, slope: Tensor) -> Tensor:
    """`features.T @ slope`, reading the large matrix in its own order."""
    if slope.shape[1] <= _NARROW and _is_tuned(features, slope):
        # MKL shares out so narrow a product badly among threads, but a batch of slices well.
        whole = len(features) - len(features) % _SLICES
        left, right = (part[:whole].unflatten(0, (_SLICES, whole // _SLICES)) for part in (slope, features))
        return (left.mT @ right).sum(0).addmm_(slope[whole:].T, features[whole:]).T
    return (slope.T.to(features.dtype) @ features).T.to(slope.dtype)


def coarse(features: Tensor) -> Tensor:
    """The features in a shorter format, where that is faster: good enough for a Hessian that is an estimate anyway."""
    return features.bfloat16() if _is_large(features) and has_bfloat16(features.device) else features


def _is_tuned(features: Tensor, other: Tensor) -> bool:
    """Whether a product of the two is worth the x86 paths, which take no gradients."""
    is_tracked = torch.is_grad_enabled() and (features.requires_grad or other.requires_grad)
    return _is_large(features) and has_onednn(features.device) and other.numel() > 0 and not is_tracked


def _is_large(features: Tensor) -> bool:
    return not torch.compiler.is_compiling() and features.dtype == torch.float32 and features.numel() >= _LARGE
