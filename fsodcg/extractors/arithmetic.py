"""Choosing the number format that a device multiplies fastest."""

from typing import Literal

import torch

Precision = Literal["auto", "float32", "bfloat16", "float16"]


def choose_precision(wanted: Precision, device: torch.device) -> str:
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        return "float16"
    native = device.type == "cpu" and (torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())
    return "bfloat16" if native else "float32"
