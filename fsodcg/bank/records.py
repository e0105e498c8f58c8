"""Records: the few rows that stand for one shot once its image is gone.

Shapes: S records of R rows with D features; G true boxes in an image; L labels; C classes to fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import torch
from torch import Tensor
from torch.nn import functional

IS, UNKNOWN, IS_NOT, DENIED = 1, 0, -1, -2
"""How a label relates to a class: a poodle IS a dog, a dog is UNKNOWN to be a poodle, a cat IS_NOT one.

A box that the user marked as a false "poodle" is DENIED to be one.
"""


def exclusive_relations(classes: int, device: torch.device) -> Tensor:
    """(C, C): each label is its own class and no other."""
    return torch.where(torch.eye(classes, dtype=torch.bool, device=device), IS, IS_NOT)


@dataclass(frozen=True, eq=False)
class Records:
    """Rows at one byte a feature. Row 0 of a record is the shot's own box."""

    codes: Tensor  # (S, R, D) uint8
    low: Tensor  # (S, 1, D) the value of code 0
    step: Tensor  # (S, 1, D)
    boxes: Tensor  # (S, R, 4) in the image's pixels
    weights: Tensor  # (S, R) how many of the image's regions a row stands for; 0 for padding

    @classmethod
    def of(cls, features: Tensor, boxes: Tensor, weights: Tensor) -> "Records":
        """One record, from its (R, D) features."""
        low, high = features.amin(0, keepdim=True), features.amax(0, keepdim=True)
        step = (high - low) / 255
        codes = ((features - low) / step.clamp_min(1e-30)).round().to(torch.uint8)
        return cls(*(part[None].cpu() for part in (codes, low, step, boxes, weights)))

    @classmethod
    def join(cls, parts: Sequence["Records"]) -> "Records":
        rows = max(part.weights.shape[1] for part in parts)
        columns = zip(*(part.padded(rows).tensors().values() for part in parts), strict=True)
        return cls(*(torch.cat(column) for column in columns))

    def padded(self, rows: int) -> "Records":
        extra = rows - self.weights.shape[1]
        codes, boxes = (functional.pad(part, (0, 0, 0, extra)) for part in (self.codes, self.boxes))
        return Records(codes, self.low, self.step, boxes, functional.pad(self.weights, (0, extra)))

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: Tensor | slice) -> "Records":
        return Records(*(part[which] for part in self.tensors().values()))

    def to(self, device: torch.device) -> "Records":
        return Records(*(part.to(device) for part in self.tensors().values()))

    def features(self) -> Tensor:
        """(S, R, D) float32."""
        return self.codes.float().mul_(self.step).add_(self.low)


@dataclass(frozen=True, eq=False)
class Support:
    """All that a method is given to fit C classes, on one device."""

    classes: tuple[str, ...]
    features: Tensor  # (S, R, D)
    boxes: Tensor  # (S, R, 4)
    weights: Tensor  # (S, R)
    images: Tensor  # (S,) equal for records of one image
    truths: Tensor  # (S, G, 4) the labelled boxes of each record's image, its own first; empty boxes pad
    labels: Tensor  # (S, G) indices into `relations`
    relations: Tensor  # (L, C) IS, UNKNOWN, IS_NOT or DENIED
    complete: Tensor  # (S, C) bool: every object of the class is labelled in this image
    embeddings: Tensor  # (C, E) the class names as text

    @property
    def owners(self) -> Tensor:
        """(S, C) bool: which classes each record is a shot of."""
        return self.relations[self.labels[:, 0]] == IS
