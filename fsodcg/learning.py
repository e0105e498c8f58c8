"""How a model changes. Each function returns a new model, so a failure leaves the old one whole."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import torch

from fsodcg.bank.cache import RegionCache
from fsodcg.bank.memory import Memory
from fsodcg.bank.scene import stream
from fsodcg.bank.shots import Shot, lineage
from fsodcg.boxes import iou, share_inside
from fsodcg.data import Sample
from fsodcg.errors import InputError
from fsodcg.methods import Method
from fsodcg.methods.lessons import THRESHOLD, Lesson, assemble
from fsodcg.methods.method import Trace
from fsodcg.methods.teaching import record_shots
from fsodcg.progress import progress
from fsodcg.storage.model import Model
from fsodcg.structures import Detections

Labelled = Sequence[tuple[Sample, Sequence[Shot]]]

_MISTAKES_AN_IMAGE = 4


def remember(model: Model, labelled: Labelled, tiles: Mapping[str, int], method: Method, cache: RegionCache) -> Model:
    """Add the records of these shots to the model's memory."""
    records = {}
    scenes = stream((sample.image for sample, _ in labelled), model.extractor, cache)
    for scene, (_, shots) in zip(progress(scenes, "reading images", len(labelled)), labelled, strict=True):
        records.update(record_shots(scene, shots, tiles, method, model.extractor))
    return replace(model, memory=model.memory.plus(Memory(records)))


@torch.no_grad()
def fit(model: Model, tiles: Mapping[str, int], method: Method, trace: Trace) -> Model:
    """Fit the classes that `tiles` names on all of the memory. Other classes stay as they are."""
    groups = defaultdict(list)
    for name in sorted(tiles):
        groups[tiles[name], name in model.parents].append(name)
    lessons = [kept for lesson in model.lessons if (kept := lesson.without(tiles)).classes]
    for (tile, refines), names in sorted(groups.items()):
        head = method.fit(model.memory.support(names, model.parents, model.extractor), model.extractor, trace)
        lessons.append(Lesson(head, head.classes, tile, refines))
    return replace(model, lessons=tuple(lessons))


def forget(model: Model, classes: Collection[str]) -> Model:
    """Remove classes with their children, shots and corrections."""
    if unknown := [name for name in classes if name not in model.tiles]:
        raise InputError(f"{unknown[0]!r} was never taught; the taught classes are: {', '.join(model.tiles) or 'none'}")
    gone = {name for name in model.tiles if set(lineage(name, model.parents)) & set(classes)}
    return replace(
        model,
        lessons=tuple(kept for lesson in model.lessons if (kept := lesson.without(gone)).classes),
        parents={child: parent for child, parent in model.parents.items() if child not in gone},
        memory=model.memory.without(gone),
    )


def adopt(model: Model, children: Collection[str], parent: str) -> Model:
    if parent not in model.tiles and parent not in model.base.classes:
        raise InputError(f"the parent {parent!r} is neither a base nor a taught class; `fsodcg info` lists them")
    for child in children:
        if child in lineage(parent, model.parents):
            raise InputError(f"{child!r} cannot be a kind of {parent!r}, which is a kind of it; rename one of them")
        if child in model.tiles and model.parents.get(child) != parent:
            raise InputError(f"{child!r} is already taught, and not under {parent!r}; forget it first")
    return replace(model, parents={**model.parents, **dict.fromkeys(children, parent)})


@torch.no_grad()
def find_mistakes(model: Model, labelled: Labelled, cache: RegionCache) -> Labelled:
    """The model's strongest false detections, as corrections, on images where a class is fully labelled."""
    by_image = defaultdict(list)
    for shot in model.memory.records:
        by_image[shot.image].append(shot)
    mistakes = []
    scenes = stream((sample.image for sample, _ in labelled), model.extractor, cache)
    for scene, (sample, _) in zip(progress(scenes, "checking images", len(labelled)), labelled, strict=True):
        found = assemble(scene, Detections.empty(), model.lessons, model.parents, model.extractor)
        found = found[found.scores >= 0.6 * THRESHOLD]
        wrong: list[Shot] = []
        for row in found.scores.argsort(descending=True).tolist():
            name, box = found.labels[row], found.boxes[row]
            true = [
                s.box for s in by_image[scene.digest] if s.kind == "object" and name in lineage(s.label, model.parents)
            ]
            crowds = torch.tensor(sample.boxes[sample.crowd], dtype=torch.float32)
            if (
                (scene.digest, name) in model.memory.complete
                and not (iou(box[None], torch.tensor(true).reshape(-1, 4)) > 0.2).any()
                and not (share_inside(box[None], crowds) > 0.5).any()
                and len(wrong) < _MISTAKES_AN_IMAGE
            ):
                corners = tuple(round(value, 1) for value in box.tolist())
                wrong.append(Shot(scene.digest, corners, name, "false", sample.size, "a false detection"))
        if wrong:
            mistakes.append((sample, wrong))
    return mistakes
