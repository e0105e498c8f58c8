"""Progress on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    """Yield `items`, with a bar if they take more than two seconds."""
    return tqdm(items, desc=what, total=total, delay=2, mininterval=1, leave=False)
