"""`fsodcg teach`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from fsodcg.cli import complain
from fsodcg.cli.models import announce, check_output, given, open_model
from fsodcg.data import Dataset, find_images, read_dataset, sample_shots
from fsodcg.errors import InputError

if TYPE_CHECKING:
    from fsodcg.detector import FewShotDetector
    from fsodcg.methods import Method


def teach(
    data: Path | None,
    images: Path | None,
    out: Path,
    shots: int | None,
    seed: int,
    complete: bool,
    prior: str,
    model: Path | None,
    refit: bool,
    parent: str | None,
    false: Path | None,
    absent: list[list[str]],
    preset: str | None,
    classes: list[str] | None,
    base: str | None,
    one_network: bool,
    **networks: Any,
) -> None:
    fresh = given({"preset": preset, "classes": classes, "base": base, "one_network": one_network or None})
    if model and fresh:
        raise InputError(f"--{next(iter(fresh)).replace('_', '-')} is fixed when a model is first taught; leave it out")
    if complete and shots:
        raise InputError("--shots leaves boxes out, so the rest are not --complete; use one or the other")
    if any(len(group) < 2 for group in absent):
        raise InputError("--not takes a class and then at least one image, as in --not cat photo.jpg")
    objects, denials = (read_dataset(path, images) if path else Dataset([], {}) for path in (data, false))
    if shots:
        objects = sample_shots(objects, shots, seed)
    absences = [(image, name) for name, *paths in absent for image, _ in find_images(paths)]
    pictures = [sample.image for sample in objects.samples + denials.samples] + [image for image, _ in absences]
    named = [Path(text) for text in (prior, base) if text]
    check_output(out, data, false, model, *named, *pictures)
    for problem in objects.problems + denials.problems:
        complain(f"note: {problem}")

    detector = open_model(model, **networks) if model else create(**fresh, **given(networks))
    detector.method = _method(prior, detector)
    announce(detector)
    print(detector.teach(objects, parent=parent, complete=complete, false=denials, absent=absences, refit=refit))
    detector.save(out)
    print(f"Saved {out}.")


def _method(prior: str, detector: "FewShotDetector") -> "Method":
    from fsodcg.meta import PriorLearner, load_learner
    from fsodcg.methods import DefaultMethod

    if prior in ("default", "none"):
        return DefaultMethod(meta_learned=prior == "default")
    learner = load_learner(prior, detector.model.extractor)
    if not isinstance(learner, PriorLearner):
        raise InputError(f"{prior} holds a learner for another method; train a prior with configs/prior.yaml")
    return learner.method()


def create(
    base: str | None = None,
    one_network: bool = False,
    extractor: str | None = None,
    device: str | None = None,
    **settings: Any,
) -> "FewShotDetector":
    from fsodcg.detector import FewShotDetector
    from fsodcg.extractors import OwlDino, detector_named
    from fsodcg.extractors.registry import import_extractor

    if one_network and (extractor or not base):
        raise InputError("--one-network learns on the detector that --base names; give --base, and no --extractor")
    if settings and (one_network or extractor):
        raise InputError(f"--{next(iter(settings))} is for the default extractor; leave it out")
    if base and "classes" in settings:
        raise InputError("the detector that --base names brings its own classes; leave out --classes")
    if base and one_network:
        return FewShotDetector(detector_named(base, to_teach_on=True), device=device)
    chosen = import_extractor(extractor)() if extractor else OwlDino(**settings)
    return FewShotDetector(chosen, base=base, device=device)
