"""Few-shot tasks drawn from a bank, wholly on its device."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from fsodcg.bank.device import DeviceBank
from fsodcg.bank.records import IS, IS_NOT, Support
from fsodcg.errors import InputError
from fsodcg.extractors import Predictor


@dataclass(frozen=True)
class EpisodePlan:
    """What episodes look like. Where a list is given, each episode draws one of its values.

    Args:
        count: Episodes in an epoch, over all processes.
        shots: K. A class with too few boxes gives those that the query leaves.
        ways: Classes in an episode; null for all.
        novel: The share of them that is pseudo-novel, for a learner that starts from a base detector.
        queries: Query records of each class.
    """

    count: int = 100
    shots: int | Sequence[int] = 1
    ways: int | Sequence[int] | None = None
    novel: float = 1 / 3
    queries: int = 1

    def __post_init__(self) -> None:
        counts = (self.count, self.queries, min(listed(self.shots), default=0), min(listed(self.ways or 1)))
        if min(counts) < 1 or not 0 < self.novel <= 1:
            raise InputError("an episode would be empty; give counts of 1 or more, and a novel share in (0, 1]")


def listed(values: int | Sequence[int]) -> list[int]:
    return [values] if isinstance(values, int) else list(values)


@dataclass(frozen=True, eq=False)
class Episode:
    """Support and query share their classes, which are named by position, and no image."""

    support: Support  # knows only its own shots
    query: Support  # knows every box of the bank's classes in its images
    k: int
    base: Predictor | None  # the base detector's weights for the pseudo-base classes, which come first
    teacher: Predictor | None  # its weights for all of the episode's classes
    generator: torch.Generator  # on the device, for a learner's own draws


class Episodes(Dataset[Episode]):
    """One epoch of an endless series, in which an episode depends on nothing but the seed and its number.

    `predictor` is a base detector that knows the bank's classes; without one, every class is pseudo-novel.
    """

    def __init__(self, bank: DeviceBank, plan: EpisodePlan, seed: int, predictor: Predictor | None = None) -> None:
        self.bank, self.plan, self.seed = bank, plan, seed
        self.predictor = predictor and only_classes(predictor, bank.classes)
        self.first = 0  # the number of this epoch's first episode

    def __len__(self) -> int:
        return self.plan.count

    def __getitem__(self, index: int) -> Episode:
        if not 0 <= index < len(self):
            raise IndexError(index)
        bank, device = self.bank, self.bank.images.device
        chance = random.Random(f"{self.seed} {self.first + index}")  # shapes are drawn on the host, contents never
        k, ways = (chance.choice(listed(values)) for values in (self.plan.shots, self.plan.ways or len(bank.classes)))
        generator = torch.Generator(device).manual_seed(chance.getrandbits(63))
        chosen = torch.randperm(len(bank.classes), generator=generator, device=device)[:ways]
        shots, queries = self._draw(bank.members[chosen], k, generator)
        support, query = _own_shots_only(self._labelled(shots, chosen)), self._labelled(queries, chosen)
        if self.predictor is None:
            return Episode(support, query, k, None, None, generator)
        known = len(chosen) - max(round(self.plan.novel * len(chosen)), 1)
        base, teacher = (_columns(self.predictor, chosen[:end], support.classes[:end]) for end in (known, None))
        return Episode(support, query, k, base, teacher, generator)

    def _draw(self, members: Tensor, k: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """One shot of each class comes first, then the query, then the other shots: so no class goes untaught."""
        keys = torch.rand(members.shape, generator=generator, device=members.device)
        members = members.gather(1, keys.masked_fill(members < 0, 2).argsort(1))
        images = self.bank.images[members]

        def first(count: int, apart_from: Tensor) -> Tensor:
            free = (members >= 0) & ~torch.isin(images, self.bank.images[apart_from])
            return members[free & (free.cumsum(1) <= count)]

        queries = first(self.plan.queries, members[:, 0])
        return first(k, queries), queries

    def _labelled(self, which: Tensor, chosen: Tensor) -> Support:
        bank, records = self.bank, self.bank.records[which]
        labels = torch.arange(len(bank.classes), device=chosen.device)
        return Support(
            tuple(map(str, range(len(chosen)))),
            records.features(),
            records.boxes,
            records.weights,
            bank.images[which],
            bank.truths[which],
            bank.labels[which],
            torch.where(labels[:, None] == chosen, IS, IS_NOT),
            bank.complete[which][:, chosen],
            bank.embeddings[chosen],
        )


def only_classes(predictor: Predictor, classes: Sequence[str]) -> Predictor:
    """The detector that knows just these of its classes."""
    if unknown := [name for name in classes if name not in predictor.classes]:
        raise InputError(
            f"the base detector does not know the base class {unknown[0]!r}; pretrain it with the same --data.novel"
        )
    indices = torch.tensor([predictor.classes.index(name) for name in classes], device=predictor.classifier.device)
    return _columns(predictor, indices, tuple(classes))


def _columns(predictor: Predictor, indices: Tensor, names: tuple[str, ...]) -> Predictor:
    classifier = predictor.classifier[:, functional.pad(indices, (0, 1), value=len(predictor.classes))]
    regressor = predictor.regressor.unflatten(1, (-1, 4))[:, indices].flatten(1)
    return replace(predictor, classes=names, classifier=classifier, regressor=regressor)


def _own_shots_only(support: Support) -> Support:
    """Forget every true box but the shots themselves, as in a user's partly labelled images."""
    together = support.images[:, None] == support.images
    rank, order = (together + torch.eye(len(together), device=together.device)).topk(int(together.sum(1).max()))
    truths = support.truths[:, 0][order] * (rank > 0)[..., None]
    return replace(support, truths=truths, labels=support.labels[:, 0][order], complete=support.complete & False)
