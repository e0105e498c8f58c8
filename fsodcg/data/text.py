"""Label files as text and JSON, within stated limits."""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from yaml import YAMLError

from fsodcg.errors import InputError

MAX_BYTES = 2_000_000_000
_MALFORMED = (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError, SyntaxError, YAMLError)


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
    with Parsing(path, "JSON"):
        return json.loads(read_text(path), object_hook=_without_outline)


@dataclass
class Parsing:
    """A block in which whatever a malformed file raises becomes one line that names the file and `place`."""

    file: Path
    kind: str
    place: str = ""  # readers move this along as they go

    def __str__(self) -> str:
        return f"{self.file}, {self.place}" if self.place else str(self.file)

    def __enter__(self) -> "Parsing":
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, _MALFORMED) and not isinstance(error, InputError):
            causes = {KeyError: f"{error} is missing", RecursionError: "it is nested too deeply"}
            cause = causes.get(type(error), " ".join(str(error).split())[:200])
            raise InputError(f"{self}: not valid {self.kind} ({cause}); correct it or export it again") from None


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
    return bool(flag) and str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def _without_outline(item: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a COCO file. Dropping each as it is parsed keeps the memory small."""
    if item.get("bbox"):
        item.pop("segmentation", None)
    return item
