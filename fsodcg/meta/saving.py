"""Learners in checkpoints. A checkpoint holds primitives and tensors, and can name only the learners listed here."""

import importlib
import json
from pathlib import Path
from typing import Any

from fsodcg.errors import InputError
from fsodcg.extractors import Extractor
from fsodcg.extractors.checkpoints import Checkpoint
from fsodcg.extractors.fitted_base import FittedBase
from fsodcg.extractors.registry import spec_of
from fsodcg.meta.learner import Learner

KEY, FORMAT = "meta_learner", 1  # where a checkpoint describes its learner, and the version of that
PREFIX = "learner."  # of the learner's tensors in its "state_dict"

# The keys are written into checkpoints, so they never change.
LEARNERS = {
    "prior": "fsodcg.meta.prior.PriorLearner",
    "thesis": "fsodcg.meta.thesis.ThesisLearner",
    "metadet": "fsodcg.meta.metadet.MetaDet",
    "maml": "fsodcg.meta.gradient.MAML",
    "meta-sgd": "fsodcg.meta.gradient.MetaSGD",
}

_SAME_FEATURES = ("precision", "classes")  # settings of an extractor that leave its features as they are


def describe(learner: Learner, extractor: Extractor, width: int) -> dict[str, Any]:
    """What a checkpoint holds under `KEY`."""
    extractor = extractor.inner if isinstance(extractor, FittedBase) else extractor
    return {
        "format": FORMAT,
        "learner": {"name": _name(learner), "settings": _plain(learner.settings())},
        "width": width,
        "extractor": _plain(spec_of(extractor)),
        "features": _features(extractor),
    }


def description(content: dict[str, Any], source: str | Path) -> dict[str, Any]:
    """The part of an opened checkpoint that `describe` wrote."""
    saved = content.get(KEY)
    if isinstance(saved, dict) and isinstance(saved.get("format"), int) and saved["format"] > FORMAT:
        raise InputError(f"{source} was written by a newer fsodcg; upgrade it")
    if not isinstance(saved, dict) or not {"format", "learner", "width", "extractor", "features"} <= saved.keys():
        raise InputError(
            f"{source} is no checkpoint of meta-training; give one that `fsodcg fit` wrote for MetaTraining "
            "(a pretraining checkpoint goes in the extractor, as FasterRCNN's `checkpoint`)"
        )
    return saved


def load_learner(path: str | Path, extractor: Extractor) -> Learner:
    """The learner in a checkpoint, on the extractor's device and ready for `method()`. No code is run from the file."""
    learner = restore(Checkpoint.open(path).content, path, extractor)
    return learner.to(extractor.device).eval().requires_grad_(False)


def restore(content: dict[str, Any], source: str | Path, extractor: Extractor, into: Learner | None = None) -> Learner:
    """Build a checkpoint's learner; or give its weights to `into`, whose own settings then hold."""
    saved = description(content, source)
    _check_extractor(saved["features"], _features(extractor), source)
    name = saved["learner"]["name"]
    if into is not None and _name(into) != name:
        raise InputError(f"{source} holds the learner {name}, not {_name(into)}; use its own configuration")
    state = {key.removeprefix(PREFIX): value for key, value in content.get("state_dict", {}).items()}
    try:
        learner = _named(name, source)(**saved["learner"]["settings"]) if into is None else into
        if not learner.state_dict():
            learner.build(extractor, saved["width"])
        learner.load_state_dict(state)
    except (TypeError, RuntimeError):
        raise InputError(
            f"the weights in {source} do not fit the learner; it was trained with {saved['learner']['settings']}"
        ) from None
    return learner


def _name(learner: Learner) -> str:
    path = f"{type(learner).__module__}.{type(learner).__qualname__}"
    return next((name for name, known in LEARNERS.items() if known == path), path)


def _named(name: str, source: str | Path) -> type[Learner]:
    if name not in LEARNERS:
        raise InputError(
            f"{source} needs the learner {name!r}, and a file alone never makes fsodcg import code; "
            "test it with the configuration that trained it"
        )
    module, _, attribute = LEARNERS[name].rpartition(".")
    return getattr(importlib.import_module(module), attribute)


def _features(extractor: Extractor) -> dict[str, Any]:
    extractor = extractor.inner if isinstance(extractor, FittedBase) else extractor
    identity = {key: value for key, value in extractor.identity().items() if key not in _SAME_FEATURES}
    return _plain({"name": spec_of(extractor)["name"], "identity": identity})


def _check_extractor(saved: dict[str, Any], given: dict[str, Any], source: str | Path) -> None:
    if saved == given:
        return
    names = [each["name"] for each in (saved, given)]
    if names[0] == names[1]:
        old, new = saved["identity"], given["identity"]
        key = next(key for key in (*old, *new) if old.get(key) != new.get(key))
        names = [f"{names[0]} with {key} {each.get(key)}" for each in (old, new)]
    raise InputError(
        f"{source} was meta-trained for the extractor {names[0]}, not {names[1]}; use that one, or meta-train again"
    )


def _plain(value: dict[str, Any]) -> dict[str, Any]:
    return json.loads(json.dumps(value))
