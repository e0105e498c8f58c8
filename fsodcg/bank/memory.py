"""The shots that a model remembers, so that classes can be added and refitted without the images."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import torch
from torch.nn.utils.rnn import pad_sequence

from fsodcg.bank.records import DENIED, IS, IS_NOT, UNKNOWN, Records, Support
from fsodcg.bank.shots import Shot, lineage
from fsodcg.extractors import Extractor


@dataclass(frozen=True, eq=False)
class Memory:
    records: Mapping[Shot, Records] = field(default_factory=dict)
    complete: frozenset[tuple[str, str]] = frozenset()  # (image, class): all its objects there are labelled

    def plus(self, other: "Memory") -> "Memory":
        """Both memories. Where one calls a box an object and the other calls it false, `other` is right."""
        retold = {(shot.image, shot.box, shot.label) for shot in other.records}
        kept = {shot: rows for shot, rows in self.records.items() if (shot.image, shot.box, shot.label) not in retold}
        return Memory({**kept, **other.records}, self.complete | other.complete)

    def without(self, classes: Collection[str]) -> "Memory":
        kept = {shot: rows for shot, rows in self.records.items() if shot.label not in classes}
        if not any(shot.kind == "object" for shot in kept):
            return Memory()
        return Memory(kept, frozenset(pair for pair in self.complete if pair[1] not in classes))

    def shots(self) -> list[Shot]:
        """In an order that does not depend on the order of teaching."""
        return sorted(self.records)

    def support(self, classes: Sequence[str], parents: Mapping[str, str], extractor: Extractor) -> Support:
        """Every record, labelled for fitting `classes`."""
        shots, device = self.shots(), extractor.device
        labels = {label: index for index, label in enumerate(sorted({(shot.label, shot.kind) for shot in shots}))}
        by_image = defaultdict(list)
        for shot in shots:
            by_image[shot.image].append(shot)
        images = {image: index for index, image in enumerate(by_image)}
        seen = [[shot, *(other for other in by_image[shot.image] if _near(shot, other))] for shot in shots]
        truths = [torch.tensor([(0.0,) * 4 if s.kind == "background" else s.box for s in group]) for group in seen]
        truth_labels = [torch.tensor([labels[shot.label, shot.kind] for shot in group]) for group in seen]
        records = Records.join([self.records[shot] for shot in shots]).to(device)
        return Support(
            tuple(classes),
            records.features(),
            records.boxes,
            records.weights,
            torch.tensor([images[shot.image] for shot in shots], device=device),
            pad_sequence(truths, batch_first=True).to(device),
            pad_sequence(truth_labels, batch_first=True).to(device),
            torch.tensor([[_relation(*label, name, parents) for name in classes] for label in labels], device=device),
            torch.tensor([[(shot.image, name) in self.complete for name in classes] for shot in shots], device=device),
            extractor.embed_names(classes),
        )


def _near(shot: Shot, other: Shot) -> bool:
    return other is not shot and other.kind != "background"


def _relation(label: str, kind: str, name: str, parents: Mapping[str, str]) -> int:
    is_above = label in lineage(name, parents)
    if kind == "object":
        return IS if name in lineage(label, parents) else UNKNOWN if is_above else IS_NOT
    return DENIED if kind == "false" and is_above else UNKNOWN
