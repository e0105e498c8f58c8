"""`FewShotDetector`: teach, detect, forget, save and load."""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from fsodcg import learning
from fsodcg.bank.cache import RegionCache
from fsodcg.bank.memory import Memory
from fsodcg.bank.scene import Scene, stream
from fsodcg.data import Dataset, from_memory, read_dataset
from fsodcg.errors import InputError
from fsodcg.extractors import Extractor, OwlDino, detector_named
from fsodcg.methods import DefaultMethod, Method
from fsodcg.methods.lessons import THRESHOLD, assemble
from fsodcg.methods.method import Trace
from fsodcg.methods.teaching import choose_tiles, shots_of
from fsodcg.progress import progress
from fsodcg.report import Report
from fsodcg.storage.graph import write_onnx
from fsodcg.storage.header import summarise
from fsodcg.storage.model import Model, describe, read_model, write_model
from fsodcg.structures import Detections

if TYPE_CHECKING:
    from fsodcg.evaluation.assessment import Assessment

MAX_SHOTS = 5000

Shots = str | os.PathLike[str] | Dataset | Iterable[Any]


class FewShotDetector:
    """A detector that learns new classes from a few boxes, and never changes what it already detects.

    Args:
        extractor: The frozen network; by default OWL-ViT with DINOv2.
        classes: The default extractor's base classes, by name; by default COCO's 80.
        base: Another detector to give the base detections, or its name or folder.
        method: How classes are fitted.
        device: By default a GPU if there is one.
        cache: Where `teach` keeps regions; by default in the user's cache folder.
    """

    def __init__(
        self,
        extractor: Extractor | None = None,
        *,
        classes: Sequence[str] | None = None,
        base: Extractor | str | None = None,
        method: Method | None = None,
        device: str | None = None,
        cache: RegionCache | None = None,
    ) -> None:
        if classes is not None and (extractor or base):
            raise InputError("`classes` names the default extractor's base classes; leave out `extractor` and `base`")
        extractor = (extractor or OwlDino(classes)).to(_usable(device))
        base = detector_named(base) if isinstance(base, str) else base or extractor
        self.model = Model(extractor, base.to(extractor.device))
        self.method, self.cache = method or DefaultMethod(), cache or RegionCache()

    @property
    def base_classes(self) -> list[str]:
        return list(self.model.base.classes)

    @property
    def novel_classes(self) -> list[str]:
        return list(self.model.tiles)

    def teach(
        self,
        shots: Shots = (),
        *,
        images: str | os.PathLike[str] | None = None,
        parent: str | None = None,
        complete: bool = False,
        false: Shots = (),
        absent: Iterable[tuple[Any, str]] = (),
        refit: bool = False,
    ) -> Report:
        """Learn new classes, or more of taught ones, in place. Classes that are not named keep their detections.

        Args:
            shots: An annotation file or folder, or `(image, boxes, labels)` tuples with `xyxy` pixel boxes.
            images: The folder of an annotation file's images, if they are not found by themselves.
            parent: The classes in `shots` are kinds of this class, and will label its boxes.
            complete: Every object of the classes in `shots` is labelled there.
            false: Like `shots`, but each box is *not* of the class that labels it.
            absent: `(image, class)` pairs: the image holds nothing of that class.
            refit: Fit every taught class again, so that each learns from all shots.
        """
        started, model = time.perf_counter(), self.model
        objects, denials = _dataset(shots, images), _dataset(false, images)
        absences = [(from_memory([(image, [], [])]).samples[0], name) for image, name in absent]
        if not (objects.counts() or denials.counts() or absences or (model.tiles and (refit or objects.samples))):
            raise InputError(
                "there is no box to teach from; label at least one object (`fsodcg check` shows what was read)"
            )
        for name in (*denials.counts(), *(name for _, name in absences)):
            if name not in model.tiles and name not in objects.counts():
                raise InputError(f"{name!r} is not a taught class, so it cannot be corrected; teach it first")
        if parent is not None:
            model = learning.adopt(model, [name for name in objects.counts() if name != parent], parent)

        given = [(sample, shots_of(sample)) for sample in objects.samples]
        cleared = [(sample, shots_of(sample)) for sample, _ in absences]
        promised = {(shots[0].image, name) for (_, shots), (_, name) in zip(cleared, absences, strict=True)}
        if complete:
            promised |= {
                (shot.image, name) for _, shots in given for shot in shots for name in objects.counts() or model.tiles
            }
        denied = [(sample, shots_of(sample, "false")) for sample in denials.samples if sample.labels]
        labelled = [
            (sample, [s for s in shots if s not in model.memory.records]) for sample, shots in given + cleared + denied
        ]
        new = {shot for _, shots in labelled for shot in shots}
        if len(new) + len(model.memory.records) > MAX_SHOTS:
            raise InputError(
                f"a model holds at most {MAX_SHOTS:,} shots; choose some with --shots K (in Python: sample_shots)"
            )

        chosen = choose_tiles([*model.memory.records, *new])
        tiles = {**model.tiles, **chosen} if refit else {**chosen, **model.tiles}
        named = {shot.label for shot in new} | {name for _, name in promised - model.memory.complete}
        if parent not in model.tiles and parent not in model.parents:
            named.discard(parent or "")  # boxes of a base parent only say "one of the family"
            tiles.pop(parent or "", None)
        only_background = new and not named - {""}
        fitted = {name: tile for name, tile in tiles.items() if refit or only_background or name in named}

        model = learning.remember(model, [pair for pair in labelled if pair[1]], tiles, self.method, self.cache)
        model = replace(model, memory=model.memory.plus(Memory(complete=frozenset(promised))))
        trace = Trace()
        model = learning.fit(model, fitted, self.method, trace)
        checked = cleared + given * complete
        if fitted and (mistakes := learning.find_mistakes(model, checked, self.cache)):
            model = learning.remember(model, mistakes, tiles, self.method, self.cache)
            model = learning.fit(model, fitted, self.method, trace)
        self.model = model
        problems = objects.problems + denials.problems
        return Report.of(sorted(fitted), model.memory.shots(), trace.estimates, problems, time.perf_counter() - started)

    def detect(self, image: Any, threshold: float | None = None) -> Detections:
        """Find base and taught classes in a path, PIL image, array or tensor.

        Args:
            threshold: The lowest score to keep, for base and novel boxes alike. By default each has its own.
        """
        _check_threshold(threshold)
        model, scene = self.model, image if isinstance(image, Scene) else Scene(image)
        with torch.no_grad():
            found = assemble(scene, scene.view(model.base).base, model.lessons, model.parents, model.extractor)
        return self.above(found, threshold)

    def above(self, found: Detections, threshold: float | None = None) -> Detections:
        """The detections that pass `threshold`, or their default ones."""
        lowest = torch.where(found.novel, THRESHOLD, self.model.base.threshold) if threshold is None else threshold
        return found[found.scores >= lowest]

    def scenes(self, images: Iterable[Any], cached: bool = False) -> Iterator[Scene]:
        """Pass these to `detect` in turn: the next images are decoded meanwhile, and a GPU takes them in batches."""
        return stream(images, self.model.extractor, self.cache if cached else None)

    def scored(self, found: Detections) -> Detections:
        """What metrics count: a taught name by its novel boxes alone, and a child on its parent's box."""
        found = found[found.novel | ~found.named(self.novel_classes)]
        return Detections.join([found, found.as_children()]) if self.model.parents else found

    def evaluate(self, data: Shots, *, images: str | os.PathLike[str] | None = None) -> "Assessment":
        """Score on labelled images, matching classes by name. Print the result, or read its `metrics`."""
        from fsodcg.evaluation.assessment import Assessment  # its libraries take seconds to import

        dataset = _dataset(data, images)
        if not dataset.counts():
            raise InputError("the data has no box to score against; `fsodcg check` shows what was read")
        scenes = self.scenes((sample.image for sample in dataset.samples), cached=True)
        found = [self.scored(self.detect(scene, 0)) for scene in progress(scenes, "detecting", len(dataset.samples))]
        shown = [self.above(part) for part in found]
        return Assessment.of(dataset, found, shown, self.base_classes, self.novel_classes, self.model.parents)

    def forget(self, *classes: str) -> None:
        """Remove taught classes, their children and their stored features. Other classes keep their detections."""
        self.model = learning.forget(self.model, classes)

    def info(self) -> dict[str, Any]:
        """The taught classes with their shots and parents, the extractor and the format version."""
        return summarise(describe(self.model, {}))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_model(self.model, Path(path))

    def export(self, path: str | os.PathLike[str], threshold: float | None = None) -> None:
        """Write one ONNX graph from pixels to the detections that `detect` would draw."""
        _check_threshold(threshold)
        write_onnx(self.model, Path(path), threshold)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        *,
        extractor: Extractor | str | None = None,
        base: Extractor | None = None,
        method: Method | None = None,
        device: str | None = None,
        **settings: Any,
    ) -> "FewShotDetector":
        """Open a saved model. No code is run from it.

        Args:
            extractor: For a model of your own extractor: an instance, or its class path.
            base: Stands in for the base detector that the file names.
            settings: For the default extractor: `owlvit` and `dinov2` folders, or a `precision`.
        """
        model = read_model(Path(path), _usable(device), extractor, base, settings)
        return cls.of(model, method)

    @classmethod
    def of(cls, model: Model, method: Method | None = None) -> "FewShotDetector":
        detector = cls(model.extractor, method=method, device=str(model.extractor.device))
        detector.model = model
        return detector


def _check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"the threshold is {threshold}; give one from 0 to 1")


def _usable(device: str | None) -> torch.device:
    try:
        return torch.empty(0, device=device or ("cuda" if torch.cuda.is_available() else "cpu")).device
    except (RuntimeError, AssertionError, NotImplementedError):
        raise InputError(f"this machine has no device {device!r}; use cpu, or leave the device out") from None


def _dataset(shots: Shots, images: str | os.PathLike[str] | None) -> Dataset:
    if isinstance(shots, Dataset):
        return shots
    if isinstance(shots, str | os.PathLike):
        return read_dataset(Path(shots), None if images is None else Path(images))
    items = list(shots)
    return from_memory(items) if items else Dataset([], {})
