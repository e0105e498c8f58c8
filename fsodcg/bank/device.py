"""Records of base-class boxes, held on the device under a bound in bytes.

Shapes: S records; G true boxes in an image; L classes; M records of the commonest class.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import zip_longest

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from fsodcg.bank.records import Records
from fsodcg.data import Sample
from fsodcg.errors import InputError

Recorder = Callable[[Sequence[Sample]], list[list[Records]]]
"""Gives the record of each box of each sample."""

_Place = tuple[int, int]  # a sample's index, and a box's index in it
_PROBED = 4  # records that are made first, to estimate how many fit
_CHUNK = 256  # images recorded at a time, which bounds what processes send each other


@dataclass(frozen=True, eq=False)
class DeviceBank:
    classes: tuple[str, ...]
    records: Records
    images: Tensor  # (S,) equal for records of one image
    truths: Tensor  # (S, G, 4) every box of these classes in the record's image, its own first; empty boxes pad
    labels: Tensor  # (S, G) indices into `classes`
    complete: Tensor  # (S, L) bool: false where a crowd hides objects of the class
    members: Tensor  # (L, M) each class's records; -1 pads
    embeddings: Tensor  # (L, E) the class names as text

    @property
    def nbytes(self) -> int:
        parts = [*self.records.tensors().values(), *(getattr(self, field.name) for field in fields(self))]
        return sum(part.nbytes for part in parts if isinstance(part, Tensor))


def fill_bank(
    samples: Sequence[Sample],
    classes: Sequence[str],
    embeddings: Tensor,
    record: Recorder,
    limit: int,
    shots: int | None = None,
) -> DeviceBank:
    """A bank of at most `limit` bytes and `shots` records a class, on the device of `embeddings`.

    Classes take turns, so none has more records than another unless that one has run out of boxes.
    """
    places = _in_turns(samples, classes, shots)
    most_truths = max(len(sample.labels) for sample in samples)

    def fitting(records: Sequence[Records]) -> int:
        widest = max(records, key=_rows)
        beside = 8 + 24 * most_truths + 9 * len(classes)  # its image, truths, labels and flags; `members` at its widest
        count = (limit - embeddings.nbytes) // (sum(part.nbytes for part in widest.tensors().values()) + beside)
        if count < min(2 * len(classes), len(places)):
            raise InputError(f"a bank of {limit / 1e9:g} GB cannot hold two shots of each class; raise --model.bank_gb")
        return count

    places = places[: fitting(list(_record(samples, places[:_PROBED], record).values()))]
    made = _record(samples, places, record)
    places = places[: fitting(list(made.values()))]

    index = {name: position for position, name in enumerate(classes)}
    seen = [_own_first(samples[image], box) for image, box in places]
    labels = pad_sequence([torch.tensor([index[name] for name in each.labels]) for each in seen], batch_first=True)
    crowds = [set(samples[image].select(samples[image].crowd).labels) for image, _ in places]
    tables = (
        torch.tensor([image for image, _ in places]),
        pad_sequence([torch.tensor(each.boxes).float() for each in seen], batch_first=True),
        labels,
        torch.tensor([[name not in crowded for name in classes] for crowded in crowds]),
        pad_sequence([(labels[:, 0] == label).nonzero()[:, 0] for label in index.values()], True, padding_value=-1),
    )
    records = _stack(made, places, embeddings.device)
    return DeviceBank(tuple(classes), records, *(table.to(embeddings.device) for table in tables), embeddings)  # type: ignore[call-arg]


def _in_turns(samples: Sequence[Sample], classes: Sequence[str], shots: int | None) -> list[_Place]:
    boxes: dict[str, list[_Place]] = {name: [] for name in classes}
    for image, sample in enumerate(samples):
        for box, (label, crowd) in enumerate(zip(sample.labels, sample.crowd, strict=True)):
            if not crowd:
                boxes[label].append((image, box))
    chance = random.Random(0)
    drawn = [chance.sample(places, min(shots or len(places), len(places))) for places in boxes.values()]
    return [place for turn in zip_longest(*drawn) for place in turn if place]


def _record(samples: Sequence[Sample], places: Sequence[_Place], record: Recorder) -> dict[_Place, Records]:
    by_image = defaultdict(list)
    for image, box in places:
        by_image[image].append(box)
    wanted, made = sorted(by_image.items()), {}
    for chunk in (wanted[start : start + _CHUNK] for start in range(0, len(wanted), _CHUNK)):
        found = record([samples[image].select(boxes) for image, boxes in chunk])
        for (image, boxes), records in zip(chunk, found, strict=True):
            made.update({(image, box): rows for box, rows in zip(boxes, records, strict=True)})
    return made


def _own_first(sample: Sample, own: int) -> Sample:
    return sample.select([own, *(box for box, crowd in enumerate(sample.crowd) if box != own and not crowd)])


def _rows(record: Records) -> int:
    return record.weights.shape[1]


def _stack(made: dict[_Place, Records], places: Sequence[_Place], device: torch.device) -> Records:
    """Unlike `Records.join`, this never holds more on the device than its result. It empties `made` as it goes."""
    widest = max((made[place] for place in places), key=_rows)
    stacked = [part.new_empty(len(places), *part.shape[1:], device=device) for part in widest.tensors().values()]
    for position, place in enumerate(places):
        for whole, part in zip(stacked, made.pop(place).padded(_rows(widest)).tensors().values(), strict=True):
            whole[position] = part[0]
    return Records(*stacked)
