"""Label files as text and JSON, within stated limits."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from yaml import YAMLError

from fsodcg.errors import InputError

MAX_BYTES = 2_000_000_000


def read_text(path: Path) -> str:
    """Decode UTF-8, -16 or -32. Other bytes are harmless in a stale path; `cleaning` refuses them in a class name."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: a label file may hold {MAX_BYTES:,} bytes at most; split it")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the file") from None
    return data.decode(json.detect_encoding(data), errors="replace")


def read_json(path: Path) -> Any:
    with parsing(path, "JSON"):
        return json.loads(read_text(path), object_hook=_without_outline)


@contextmanager
def parsing(place: object, kind: str) -> Iterator[None]:
    """Turn whatever a malformed file raises into one line that names the place."""
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{place}: nested too deeply to be {kind} labels; export it again") from None
    except KeyError as error:
        raise InputError(f"{place}: not valid {kind}, {error} is missing; correct it or export it again") from None
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, SyntaxError, YAMLError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{place}: not valid {kind} ({cause}); correct it or export it again") from None


def declared_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Tools write 0 or nothing when they do not know."""
    try:
        size = round(float(width)), round(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


@lru_cache(maxsize=4096, typed=True)
def class_name(written: object) -> str:
    """A name without what cannot be seen in it: control characters, and spaces that are doubled or at its ends."""
    return "" if written is None else re.sub(r"[\s\x00-\x1f\x7f\ufeff]+", " ", str(written)).strip()


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def _without_outline(item: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a COCO file. Dropping each as it is parsed keeps the memory small."""
    if item.get("bbox"):
        item.pop("segmentation", None)
    return item
