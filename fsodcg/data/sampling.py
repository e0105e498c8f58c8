"""K boxes of each class, drawn by seed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from fsodcg.data.dataset import Dataset
from fsodcg.errors import InputError


def sample_shots(dataset: Dataset, k: int, seed: int, classes: Iterable[str] | None = None) -> Dataset:
    """Keep `k` non-crowd boxes of each class, and only the images that hold them.

    Boxes are ranked by a hash of what they are. So the draw depends neither on the order of the file nor on the other
    classes, and a seed's shots at a smaller `k` are among its shots at a larger one.
    """
    if k < 1:
        raise InputError(f"{k} shots were asked for; ask for 1 or more")
    wanted = set(dataset.counts() if classes is None else classes)
    ranked = defaultdict(list)
    for position, sample in enumerate(dataset.samples):
        if wanted.isdisjoint(sample.labels):
            continue
        image = sample.image.name if isinstance(sample.image, Path) else ""
        for index, (label, box) in enumerate(zip(sample.labels, sample.boxes.round(1).tolist(), strict=True)):
            if label in wanted and not sample.crowd[index]:
                rank = hashlib.sha256(ascii((seed, image, label, box)).encode()).digest()
                ranked[label].append((rank, str(sample.id), position, index))
    chosen, problems = defaultdict(list), list(dataset.problems)
    for name in sorted(wanted):
        if len(ranked[name]) < k:
            problems.append(f'class "{name}" has only {len(ranked[name])} of the {k} boxes asked for')
        for *_, position, index in sorted(ranked[name])[:k]:
            chosen[position].append(index)
    samples = [dataset.samples[position].select(sorted(chosen[position])) for position in sorted(chosen)]
    return replace(dataset, samples=samples, problems=problems)
