"""Teaching at many K and seeds and scoring it all, with each image extracted once. Both meta stages run on this."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fsodcg import learning
from fsodcg.bank.cache import RegionCache
from fsodcg.bank.memory import Memory
from fsodcg.bank.records import Records
from fsodcg.bank.scene import stream
from fsodcg.bank.shots import Shot
from fsodcg.data import Dataset, Sample
from fsodcg.detector import FewShotDetector
from fsodcg.evaluation import score_detections
from fsodcg.evaluation.runs import figures
from fsodcg.extractors import Extractor
from fsodcg.methods import Method
from fsodcg.methods.base_head import ShareOut
from fsodcg.methods.lessons import Lesson
from fsodcg.methods.method import Trace
from fsodcg.methods.teaching import choose_tiles, record_shots, shots_of
from fsodcg.packing import moved
from fsodcg.progress import progress
from fsodcg.storage.model import Model
from fsodcg.structures import Detections

Lessons = tuple[Lesson, ...]


@dataclass(frozen=True, eq=False)
class Trial:
    """One set of shots, ready to fit."""

    memory: Memory
    tiles: Mapping[str, int]
    seconds: float  # spent on its images' regions and records


@dataclass(frozen=True, eq=False)
class Bench:
    """An extractor with its cache. `share_out` spreads the work over processes, so all of them must make each call."""

    extractor: Extractor
    cache: RegionCache | None
    share_out: ShareOut

    def record(self, samples: Sequence[Sample], method: Method) -> list[list[Records]]:
        """The record of each box, on the whole image."""

        def work(own: Sequence[Sample]) -> list[list[Records]]:
            scenes = stream((sample.image for sample in own), self.extractor, self.cache)
            pairs = zip(map(shots_of, own), progress(scenes, "filling the bank", len(own)), strict=True)
            made = ((shots, record_shots(scene, shots, {}, method, self.extractor)) for shots, scene in pairs)
            return [[records[shot] for shot in shots] for shots, records in made]

        return self.share_out(work, samples)

    def prepare(self, supports: Sequence[Dataset], method: Method) -> list[Trial]:
        images, plans = {}, []
        wanted: dict[str, dict[int, set[Shot]]] = defaultdict(lambda: defaultdict(set))  # by image and tile size
        for support in supports:
            shots = {shot: sample for sample in support.samples for shot in shots_of(sample)}
            tiles = {name: tile if method.tiles else 0 for name, tile in choose_tiles(shots).items()}
            plans.append((shots, tiles))
            for shot, sample in shots.items():
                images[shot.image] = sample.image
                wanted[shot.image][tiles[shot.label]].add(shot)

        def work(own: Sequence[str]) -> list[Any]:
            scenes, done = stream((images[digest] for digest in own), self.extractor, self.cache), []
            for digest, scene in zip(own, progress(scenes, "extracting shots", len(own)), strict=True):
                started = time.perf_counter() - scene.seconds  # a GPU has extracted it already, in a batch
                by_tile = {
                    tile: record_shots(scene, list(shots), {s.label: tile for s in shots}, method, self.extractor)
                    for tile, shots in wanted[digest].items()
                }
                done.append((by_tile, time.perf_counter() - started))
            return done

        made = dict(zip(images, self.share_out(work, list(images)), strict=True))
        return [
            Trial(
                Memory({shot: made[shot.image][0][tiles[shot.label]][shot] for shot in shots}),
                tiles,
                math.fsum(made[image][1] for image in {shot.image for shot in shots}),
            )
            for shots, tiles in plans
        ]

    def teach(self, trial: Trial, method: Method, novel: Collection[str], trace: Trace) -> Model:
        taught = {name: tile for name, tile in trial.tiles.items() if method.refits_base or name in novel}
        trace.curves &= len(set(taught.values())) == 1  # a snapshot stands for the model only if it has one lesson
        return learning.fit(Model(self.extractor, self.extractor, memory=trial.memory), taught, method, trace)

    def detect(self, samples: Sequence[Sample], models: Sequence[Lessons]) -> list[list[Detections]]:
        """For each of these images, what each model finds there. It runs in this process alone."""
        extractor = self.extractor
        detectors = [
            FewShotDetector.of(Model(extractor, extractor, tuple(moved(part, extractor.device) for part in lessons)))
            for lessons in models
        ]
        scenes = stream((sample.image for sample in samples), extractor, self.cache)
        return [[each.scored(each.detect(scene, threshold=0)) for each in detectors] for scene in scenes]

    def score(
        self, samples: Sequence[Sample], found: Sequence[list[Detections]], base: Sequence[str], novel: Sequence[str]
    ) -> list[dict[str, float]]:
        """Each model's figures, from what `detect` found."""

        def work(own: Sequence[Sequence[Detections]]) -> list[dict[str, float]]:
            return [figures(score_detections(samples, each), base, novel) for each in progress(own, "scoring")]

        return self.share_out(work, list(zip(*found, strict=True)))

    def novel_precision(
        self, trials: Sequence[Trial], method: Method, samples: Sequence[Sample], novel: Sequence[str]
    ) -> list[float]:
        """Teach each trial, and give its nAP on `samples`."""
        models = self.share_out(
            lambda own: [on_cpu(self.teach(trial, method, novel, Trace()).lessons) for trial in own], trials
        )
        found = self.share_out(lambda own: self.detect(own, models), samples)
        return [scores["nAP"] for scores in self.score(samples, found, (), novel)]


def on_cpu(lessons: Lessons) -> Lessons:
    """For sending to other processes."""
    return tuple(moved(lesson, "cpu") for lesson in lessons)
