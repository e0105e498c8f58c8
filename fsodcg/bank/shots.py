"""What a user has said about their images. Nothing here needs torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Kind = Literal["object", "false", "background"]


@dataclass(frozen=True, order=True)
class Shot:
    """A box that is an object of class `label`, or is marked as not being one; or a whole image of background."""

    image: str  # a hash of its content
    box: tuple[float, ...]
    label: str
    kind: Kind
    size: tuple[int, int] = field(compare=False)  # of the image
    source: str = field(compare=False)  # the image's file name, for messages

    def __str__(self) -> str:
        return f"{self.source} at [{', '.join(f'{value:.0f}' for value in self.box)}]"


def lineage(name: str, parents: Mapping[str, str]) -> list[str]:
    """A class, then its parent, and so on up."""
    return [name, *lineage(parents[name], parents)] if name in parents else [name]
