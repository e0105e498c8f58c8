"""The classes and images that meta-training never learns from, and is validated on."""

import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from fsodcg.data import Dataset, Sample
from fsodcg.errors import InputError


@dataclass(frozen=True, eq=False)
class HeldOut:
    trained: list[str]  # the classes of episodes
    classes: list[str]  # the novel classes of validation
    pool: Dataset  # the images that episodes and validation's shots come from
    scored: list[Sample]  # the images that validation scores

    @property
    def training(self) -> list[Sample]:
        """The pool, without the boxes of held-out classes."""
        trained = set(self.trained)
        return [sample.select([label in trained for label in sample.labels]) for sample in self.pool.samples]


def hold_out(samples: Sequence[Sample], classes: int | float | Sequence[str], images: int) -> HeldOut:
    """Set aside some classes, by count, share or name, and at most `images` images that show them.

    Every class keeps at least half of its images in the pool.
    """
    chance = random.Random(0)
    shown = [set(sample.select(~sample.crowd).labels) for sample in samples]
    counts = Counter(name for names in shown for name in names)
    held = _choose(counts, classes, chance)
    trained = sorted(set(counts) - set(held))
    if not trained:
        raise InputError("every base class is held out, so there is nothing to train on; lower --model.held_out")

    order = chance.sample(range(len(samples)), len(samples))
    turns = zip_longest(*([index for index in order if name in shown[index]] for name in held))
    spare, scored = {name: count // 2 for name, count in counts.items()}, set[int]()
    for index in dict.fromkeys(index for turn in turns for index in turn if index is not None):
        if len(scored) < images and all(spare[name] for name in shown[index]):
            scored.add(index)
            spare.update({name: spare[name] - 1 for name in shown[index]})
    if held and not scored:
        raise InputError("no image can be spared for validation; give more images, or set --model.held_out 0")
    pool = Dataset([sample for index, sample in enumerate(samples) if index not in scored], {})
    return HeldOut(trained, held, pool, [samples[index] for index in sorted(scored)])


def _choose(counts: Counter[str], wanted: int | float | Collection[str], chance: random.Random) -> list[str]:
    if not isinstance(wanted, int | float):
        if unknown := [name for name in wanted if name not in counts]:
            raise InputError(f"{unknown[0]!r} is no base class of the pool; --model.held_out must name base classes")
        return sorted(set(wanted))
    count = max(round(wanted * len(counts)), 1) if 0 < wanted < 1 else int(wanted)
    names = chance.sample(sorted(counts), len(counts))
    names.sort(key=lambda name: counts[name] < 8)  # a class of few images gives a noisy figure, so it comes last
    return sorted(names[: max(count, 0)])
