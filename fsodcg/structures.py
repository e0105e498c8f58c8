"""Plain data that every layer shares. Boxes are `xyxy` pixels of the upright original image."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Regions:
    """What a frozen network saw in one image: R boxes with a feature vector each."""

    boxes: Tensor  # (R, 4) float32
    features: Tensor  # (R, E)
    size: tuple[int, int]  # width, height
    maps: dict[str, Tensor] = field(default_factory=dict)  # whatever else its extractor needs later

    def tensors(self) -> dict[str, Tensor]:
        own = {"boxes": self.boxes, "features": self.features, "size": torch.tensor(self.size)}
        return own | {f"map.{name}": tensor for name, tensor in self.maps.items()}

    @classmethod
    def from_tensors(cls, tensors: dict[str, Tensor]) -> "Regions":
        maps = {name.removeprefix("map."): tensor for name, tensor in tensors.items() if name.startswith("map.")}
        width, height = tensors["size"].tolist()
        return cls(tensors["boxes"], tensors["features"], (width, height), maps)

    def to(self, device: torch.device | str) -> "Regions":
        maps = {name: tensor.to(device) for name, tensor in self.maps.items()}
        return Regions(self.boxes.to(device), self.features.to(device), self.size, maps)


@dataclass(frozen=True, eq=False)
class Detections:
    """N boxes found in one image, on the CPU."""

    boxes: Tensor  # (N, 4) float32
    scores: Tensor  # (N,) in [0, 1]
    labels: list[str]
    novel: Tensor  # (N,) bool: found by a taught class
    superseded: Tensor  # (N,) bool: a class taught later explains this box better
    children: list[tuple[tuple[str, float], ...]]  # each box's finer labels, coarse to fine, with probabilities

    @classmethod
    def of(cls, boxes: Tensor, scores: Tensor, labels: Tensor, names: Sequence[str], novel: bool) -> "Detections":
        """Build from a head's output, where `labels` index `names`."""
        count = len(scores)
        return cls(
            boxes.detach().float().cpu(),
            scores.detach().float().cpu(),
            [names[label] for label in labels.tolist()],
            torch.full((count,), novel),
            torch.zeros(count, dtype=torch.bool),
            [()] * count,
        )

    @classmethod
    def empty(cls) -> "Detections":
        return cls.of(torch.zeros(0, 4), torch.zeros(0), torch.zeros(0), (), novel=False)

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        parts = [cls.empty(), *parts]
        return cls(
            torch.cat([part.boxes for part in parts]),
            torch.cat([part.scores for part in parts]),
            [label for part in parts for label in part.labels],
            torch.cat([part.novel for part in parts]),
            torch.cat([part.superseded for part in parts]),
            [path for part in parts for path in part.children],
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, keep: Tensor) -> "Detections":
        """The detections that a mask or an index tensor selects."""
        rows = torch.arange(len(self))[keep].tolist()
        return Detections(
            self.boxes[keep],
            self.scores[keep],
            [self.labels[row] for row in rows],
            self.novel[keep],
            self.superseded[keep],
            [self.children[row] for row in rows],
        )

    def named(self, names: Sequence[str]) -> Tensor:
        """(N,) bool: which detections have one of these labels."""
        wanted = set(names)
        return torch.tensor([label in wanted for label in self.labels], dtype=torch.bool)

    def finest_labels(self) -> list[str]:
        return [path[-1][0] if path else label for label, path in zip(self.labels, self.children, strict=True)]

    def as_children(self) -> "Detections":
        """A detection for each child label: its parent's box, with the score times the probabilities down to it."""
        rows, scores, names = [], [], []
        for row, (score, path) in enumerate(zip(self.scores.tolist(), self.children, strict=True)):
            for name, probability in path:
                score *= probability
                rows.append(row)
                scores.append(score)
                names.append(name)
        return Detections.of(self.boxes[rows], torch.tensor(scores), torch.arange(len(rows)), names, novel=True)

    def moved(self, x: float, y: float) -> "Detections":
        return replace(self, boxes=self.boxes + torch.tensor([x, y, x, y]))

    def to_list(self) -> list[dict[str, Any]]:
        """One JSON-ready dictionary for each detection."""
        columns = (
            self.labels,
            self.scores.tolist(),
            self.boxes.tolist(),
            self.novel.tolist(),
            self.superseded.tolist(),
        )
        rows = [
            dict(zip(("label", "score", "box", "novel", "superseded"), row, strict=True))
            for row in zip(*columns, strict=True)
        ]
        for row, path in zip(rows, self.children, strict=True):
            if path:
                row["children"] = [{"label": label, "probability": probability} for label, probability in path]
        return rows
