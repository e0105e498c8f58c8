"""Dataclasses of tensors and JSON values: moving them between devices, and splitting them for safetensors."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


def moved(value: T, device: torch.device | str) -> T:
    if isinstance(value, Tensor):
        return value.to(device)  # type: ignore[return-value]
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: moved(getattr(value, field.name), device) for field in fields(value)})
    return value


def pack(value: Any, kinds: Mapping[str, type], tensors: dict[str, Tensor]) -> Any:
    """Return `value` as JSON, with its tensors moved into `tensors`. `kinds` names each dataclass."""
    if isinstance(value, Tensor):
        key = str(len(tensors))
        tensors[key] = value.detach().cpu().contiguous().clone()
        return {"tensor": key}
    if is_dataclass(value):
        kind = next(name for name, known in kinds.items() if known is type(value))
        return {
            "kind": kind,
            **{field.name: pack(getattr(value, field.name), kinds, tensors) for field in fields(value)},
        }
    return [pack(item, kinds, tensors) for item in value] if isinstance(value, list | tuple) else value


def unpack(value: Any, kinds: Mapping[str, type], tensors: Mapping[str, Tensor]) -> Any:
    """The inverse of `pack`; lists come back as tuples."""
    if isinstance(value, list):
        return tuple(unpack(item, kinds, tensors) for item in value)
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return tensors[value["tensor"]]
    return kinds[value["kind"]](**{key: unpack(item, kinds, tensors) for key, item in value.items() if key != "kind"})
