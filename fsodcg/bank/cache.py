"""Regions on disk. An entry is a checksum and a safetensors file; losing one costs only time."""

import contextlib
import math
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

from safetensors.torch import load, save
from torch import Tensor

from fsodcg.bank.folder import SUFFIX, cache_folder, cache_limit, trim
from fsodcg.files import replacing


class RegionCache:
    """Safe to share between processes.

    Args:
        folder: Where entries go; by default `fsodcg` in the user's cache folder.
        limit: The cap in bytes; 0 stores nothing.
    """

    def __init__(self, folder: Path | None = None, limit: int | None = None) -> None:
        self.folder = folder or cache_folder()
        self.limit = cache_limit() if limit is None else limit
        self._unchecked = math.inf  # bytes written since the folder was last measured

    def __contains__(self, key: str) -> bool:
        return os.access(self._file(key), os.R_OK)

    def get(self, key: str) -> dict[str, Tensor] | None:
        """The entry, or None if it is missing or damaged."""
        try:
            stored = self._file(key).read_bytes()
        except OSError:
            return None
        body = stored[4:]
        if not body or stored[:4] != _checksum(key, body):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._file(key))
        return load(body)

    def put(self, key: str, tensors: Mapping[str, Tensor]) -> None:
        if self.limit <= 0:
            return
        body = save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()})
        with contextlib.suppress(OSError):  # a full or read-only disk must not stop the work
            with replacing(self._file(key), durable=False) as scratch:
                scratch.write_bytes(_checksum(key, body) + body)
            self._unchecked += len(body)
            # Measuring a large folder is slow, so leave a tenth free and measure again when half of that is used.
            if self._unchecked > self.limit / 20:
                trim(self.folder, 0.9 * self.limit)
                self._unchecked = 0

    def _file(self, key: str) -> Path:
        return self.folder / f"{key}{SUFFIX}"


def _checksum(key: str, body: bytes) -> bytes:
    return zlib.crc32(body, zlib.crc32(key.encode())).to_bytes(4, "little")
