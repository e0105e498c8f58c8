"""All that a detector is, and its file."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from fsodcg.bank.memory import Memory
from fsodcg.bank.records import Records
from fsodcg.bank.shots import Shot
from fsodcg.errors import InputError
from fsodcg.extractors import Extractor, Predictor
from fsodcg.extractors.fitted_base import FittedBase
from fsodcg.extractors.registry import from_spec, spec_of
from fsodcg.files import replacing
from fsodcg.methods.default import SigmoidHead
from fsodcg.methods.lessons import Lesson
from fsodcg.methods.softmax import SoftmaxHead
from fsodcg.packing import moved, pack, unpack
from fsodcg.storage.header import KEY, VERSION, read_header

# The keys are written into model files, so they never change. A file can build nothing else.
KINDS: dict[str, type] = {
    "lesson": Lesson,
    "records": Records,
    "predictor": Predictor,
    "sigmoid head": SigmoidHead,
    "softmax head": SoftmaxHead,
}


@dataclass(frozen=True, eq=False)
class Model:
    extractor: Extractor
    base: Extractor  # gives the base detections; usually the extractor itself
    lessons: tuple[Lesson, ...] = ()
    parents: Mapping[str, str] = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)

    @property
    def tiles(self) -> dict[str, int]:
        """Each taught class, in the order of teaching, with its tile side."""
        return {name: lesson.tile for lesson in self.lessons for name in lesson.classes}


def describe(model: Model, tensors: dict[str, Tensor]) -> dict[str, Any]:
    """The model's header. Its tensors go into `tensors`."""
    extractor, shots = model.extractor, model.memory.shots()
    records = Records.join([model.memory.records[shot] for shot in shots]) if shots else None
    return {
        "format_version": VERSION,
        "extractor": spec_of(extractor.inner if isinstance(extractor, FittedBase) else extractor),
        "fitted_base": pack(extractor.predictor if isinstance(extractor, FittedBase) else None, KINDS, tensors),
        "base": None if model.base is extractor else spec_of(model.base),
        "base_classes": list(model.base.classes),
        "lessons": pack(model.lessons, KINDS, tensors),
        "parents": dict(model.parents),
        "shots": [asdict(shot) for shot in shots],
        "records": pack(records, KINDS, tensors),
        "complete": sorted(model.memory.complete),
    }


def write_model(model: Model, path: Path) -> None:
    tensors: dict[str, Tensor] = {}
    header = {**describe(model, tensors), "checksum": _checksum(tensors)}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {KEY: json.dumps(header)}))


def read_model(
    path: Path,
    device: torch.device,
    extractor: Extractor | str | None,
    base: Extractor | None,
    settings: Mapping[str, Any],
) -> Model:
    """`extractor` and `base` stand in for those that the file names; `settings` replace the extractor's."""
    header, tensors = read_header(path), load_file(path)
    if header.get("checksum") != _checksum(tensors):
        raise InputError(f"{path} is damaged: its weights are not those that were saved; copy the model again")
    if not isinstance(extractor, Extractor):
        extractor = from_spec(_with_settings(header["extractor"], settings), extractor)
    given, taught_on = (spec["name"].rpartition(".")[2] for spec in (spec_of(extractor), header["extractor"]))
    if given != taught_on:  # by class name alone, since the user's module may have moved
        raise InputError(f"{path} was taught on the extractor {taught_on}, not on {given}; name that one")
    if header["fitted_base"]:
        extractor = FittedBase(extractor, unpack(header["fitted_base"], KINDS, tensors))
    base = base or (from_spec(header["base"]) if header["base"] else extractor)
    records = unpack(header["records"], KINDS, tensors)
    shots = [Shot(**{**shot, "box": tuple(shot["box"]), "size": tuple(shot["size"])}) for shot in header["shots"]]
    memory = Memory(
        {shot: records[index : index + 1] for index, shot in enumerate(shots)},
        frozenset((image, name) for image, name in header["complete"]),
    )
    lessons = tuple(moved(lesson, device) for lesson in unpack(header["lessons"], KINDS, tensors))
    return Model(extractor.to(device), base.to(device), lessons, header["parents"], memory)


def _with_settings(spec: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    if changes and spec["name"] != "owlvit-dinov2":
        raise InputError(f"this model's extractor is {spec['name']}, which has no {' or '.join(changes)}; leave it out")
    settings = {**spec["settings"], **changes}
    if "revisions" in settings:  # a folder has no hub revision to compare
        settings["revisions"] = {key: value for key, value in settings["revisions"].items() if key not in changes}
    return {**spec, "settings": settings}


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    total = 0
    for key in sorted(tensors):
        total = zlib.crc32(tensors[key].numpy().tobytes(), total)
    return total
