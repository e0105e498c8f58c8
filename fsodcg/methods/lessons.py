"""The one path from regions to detections: the base detector, then each lesson in the order it was taught."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from fsodcg.bank.scene import Scene
from fsodcg.boxes import iou
from fsodcg.extractors import Extractor
from fsodcg.methods import tiling
from fsodcg.methods.method import Head
from fsodcg.structures import Detections

THRESHOLD = 0.5
"""Taught classes' default threshold, and the score from which a taught box supersedes or a child label is given."""

_COVERS = 0.5  # IoU


@dataclass(frozen=True, eq=False)
class Lesson:
    """Classes that were fitted together. A lesson never changes, except to give up classes."""

    head: Head
    classes: tuple[str, ...]  # those of the head's that it still answers for
    tile: int = 0
    refines: bool = False  # whether its classes are children, which label their parents' boxes

    def without(self, classes: Collection[str]) -> "Lesson":
        kept = tuple(name for name in self.classes if name not in classes)
        return self if kept == self.classes else replace(self, head=self.head.without(classes), classes=kept)

    def detect(self, scene: Scene, extractor: Extractor) -> Detections:
        tiles = tiling.windows(scene.image.size, self.tile) if self.tile else [None]
        views = (scene.view(extractor, window) for window in tiles)
        found = tiling.merge([self.head.detect(view).moved(*view.origin) for view in views], tiles)
        return found[found.named(self.classes)]

    def classify(self, scene: Scene, extractor: Extractor, boxes: Tensor) -> Tensor:
        """(N, classes): the probability of each class for these boxes."""
        tiles = tiling.windows(scene.image.size, self.tile) if self.tile else [None]
        homes = torch.tensor(tiling.nearest(boxes, tiles))
        probabilities = torch.zeros(len(boxes), len(self.head.classes))
        for home in homes.unique().tolist():
            view = scene.view(extractor, tiles[home])
            probabilities[homes == home] = self.head.classify(
                view, boxes[homes == home].to(view.offset) - view.offset
            ).cpu()
        return probabilities[:, [self.head.classes.index(name) for name in self.classes]]


def assemble(
    scene: Scene, base: Detections, lessons: Sequence[Lesson], parents: Mapping[str, str], extractor: Extractor
) -> Detections:
    """All detections, down to a low score. Earlier ones keep their boxes, scores and labels; they only gain marks."""
    found = base
    for lesson in (lesson for lesson in lessons if not lesson.refines):
        found = _add(found, lesson.detect(scene, extractor), lesson.classes)
    refiners = [lesson for lesson in lessons if lesson.refines]
    return _refine(found, scene, refiners, parents, extractor) if refiners else found


def overlaps(earlier: Tensor, boxes: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
    """Which `earlier` boxes a lesson's sure boxes cover, and which of its own a stronger one does."""
    sure = scores >= THRESHOLD
    covered, shared = (iou(part, boxes[sure]) >= _COVERS for part in (earlier, boxes))
    return covered.sum(1) > 0, (shared & (scores[:, None] < scores[sure])).sum(1) > 0


def _add(earlier: Detections, new: Detections, taught: Sequence[str]) -> Detections:
    covered, outscored = overlaps(earlier.boxes, new.boxes, new.scores)
    superseded = earlier.superseded | covered | earlier.named(taught)
    return Detections.join([replace(earlier, superseded=superseded), replace(new, superseded=outscored)])


def _refine(
    found: Detections, scene: Scene, lessons: Sequence[Lesson], parents: Mapping[str, str], extractor: Extractor
) -> Detections:
    rows = found.named(list(parents.values())).nonzero()[:, 0]
    names = [name for lesson in lessons for name in lesson.classes]
    probabilities = torch.cat([lesson.classify(scene, extractor, found.boxes[rows]) for lesson in lessons], dim=1)
    children = list(found.children)
    for row, values in zip(rows.tolist(), probabilities.tolist(), strict=True):
        label, ranked = found.labels[row], sorted(zip(values, names, strict=True), reverse=True)
        while best := next(((name, p) for p, name in ranked if parents[name] == label and p >= THRESHOLD), None):
            children[row] = (*children[row], best)
            label = best[0]
    return replace(found, children=children)
