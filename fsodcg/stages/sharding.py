"""Splitting work over processes with no repeats, and putting it together again."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from torch import distributed

T = TypeVar("T")


def rank_and_count() -> tuple[int, int]:
    if distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return 0, 1


def share(items: Sequence[T]) -> Sequence[T]:
    """This process's items."""
    rank, count = rank_and_count()
    return items[rank::count]


def gathered(items: list[T]) -> list[T]:
    """Every process's items, by rank. All processes must call it."""
    _, count = rank_and_count()
    if count == 1:
        return items
    parts: list[Any] = [None] * count
    distributed.all_gather_object(parts, items)
    return [item for part in parts for item in part]


def shared_map(work: Callable[[Sequence[T]], list[Any]], items: Sequence[T]) -> list[Any]:
    """Run `work` on each process's share, and give every process all results, in the order of `items`."""
    pairs = gathered(list(zip(share(range(len(items))), work(share(items)), strict=True)))
    return [result for _, result in sorted(pairs, key=lambda pair: pair[0])]


@dataclass
class Batches(Generic[T]):
    """This process's share, in lists. Every process gets as many lists, so none hangs; the last may be empty."""

    items: Sequence[T]
    size: int
    prepare: Callable[[T], Any] = lambda item: item

    def __len__(self) -> int:
        return math.ceil(len(self.items) / (self.size * rank_and_count()[1]))

    def __iter__(self) -> Iterator[list[Any]]:
        own = share(self.items)
        for start in range(0, len(self) * self.size, self.size):
            yield [self.prepare(item) for item in own[start : start + self.size]]
