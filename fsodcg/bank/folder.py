"""The cache's folder and its size cap. Nothing here needs torch."""

import contextlib
import os
import time
from pathlib import Path

from fsodcg.errors import InputError

SUFFIX = ".regions"
_ABANDONED_AFTER = 3600  # seconds after which a half-written file has no writer any more


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fsodcg"


def cache_limit() -> int:
    """The cap in bytes: FSODCG_CACHE_GB, or 10 GB."""
    given = os.environ.get("FSODCG_CACHE_GB") or "10"
    try:
        return int(float(given) * 1e9)
    except (ValueError, OverflowError):
        raise InputError(f"FSODCG_CACHE_GB is {given!r}; set it to a number of gigabytes, such as 2.5") from None


def trim(folder: Path, limit: float) -> int:
    """Delete the entries that were used longest ago until `limit` bytes are left. Returns the bytes left."""
    entries = []
    for file in (*folder.glob(f"*{SUFFIX}"), *folder.glob(".*.partial")):
        with contextlib.suppress(FileNotFoundError):  # another process may be trimming too
            status = file.stat()
            if file.suffix == SUFFIX:
                entries.append((status.st_mtime, status.st_size, file))
            elif time.time() - status.st_mtime > _ABANDONED_AFTER:
                file.unlink()
    total = sum(size for _, size, _ in entries)
    for _, size, file in sorted(entries):
        if total <= limit:
            break
        file.unlink(missing_ok=True)
        total -= size
    return total
