"""What this processor multiplies quickly."""

import platform
from functools import cache

import torch


@cache
def has_onednn(device: torch.device) -> bool:
    """Whether oneDNN's x86 kernels serve this device. They are quick on every maker's processors; MKL's are not."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


@cache
def has_bfloat16(device: torch.device) -> bool:
    """Whether this is a processor with bfloat16 instructions. Without them, bfloat16 is slower than float32."""
    is_wide = has_onednn(device) and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_wide and torch.cpu._is_avx512_bf16_supported()
