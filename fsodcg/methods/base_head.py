"""A softmax base detector for an extractor that has none, fitted on all base boxes of a pool."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from fsodcg.bank.cache import RegionCache
from fsodcg.bank.records import Records, Support, exclusive_relations
from fsodcg.bank.scene import content_digest, stream
from fsodcg.data import Dataset, Sample, sample_shots
from fsodcg.extractors import Extractor, Predictor
from fsodcg.methods.softmax import LabelledRows, detection_objective, sample_regions
from fsodcg.progress import progress
from fsodcg.solvers import NewtonCG, Objective

_ROWS = 128  # of each image
_MOST_IMAGES = 3000  # which keeps the rows within a few gigabytes
_CLASS_RIDGE, _BOX_RIDGE = 0.02, 3.0  # on summed losses, for features of unit mean square norm

ShareOut = Callable[[Callable[[Any], list[Any]], Sequence[Any]], list[Any]]
"""`share_out(work, items)` is `work(items)`, done in one process or in many."""


@torch.no_grad()
def fit_base_predictor(
    extractor: Extractor,
    samples: Sequence[Sample],
    classes: Sequence[str],
    cache: RegionCache | None,
    share_out: ShareOut,
) -> Predictor:
    if len(samples) > _MOST_IMAGES:
        drawn = {
            sample.id for sample in sample_shots(Dataset(list(samples), {}), _MOST_IMAGES // len(classes), 0).samples
        }
        samples = [sample for sample in samples if sample.id in drawn]
    samples = [sample.select(~sample.crowd) for sample in samples]
    facts = [(content_digest(sample.image), sample.boxes.tolist(), sample.labels) for sample in samples]
    settings = (_ROWS, _CLASS_RIDGE, _BOX_RIDGE)
    key = hashlib.sha256(ascii((extractor.fingerprint(), classes, facts, settings)).encode()).hexdigest()

    def record(own: Sequence[Sample]) -> list[Records]:
        scenes = progress(stream((sample.image for sample in own), extractor, cache), "extracting the pool", len(own))
        return [_record(scene.view(extractor), sample) for scene, sample in zip(scenes, own, strict=True)]

    # Every process must take the same branch, so all go by the first one's cache.
    (stored,) = share_out(lambda own: [cache and cache.get(key) for _ in own], samples[:1])
    if not stored:
        stored = _fit(Records.join(share_out(record, samples)).to(extractor.device), samples, tuple(classes))
        if cache:
            cache.put(key, stored)
    return Predictor(tuple(classes), stored["classifier"], stored["regressor"])


def _record(view: Any, sample: Sample) -> Records:
    truths = torch.tensor(sample.boxes).to(view.offset)
    chosen = sample_regions(view, truths, _ROWS, torch.Generator().manual_seed(0))
    features = torch.cat([view.extractor.describe(view.regions, truths), view.rows[chosen]])
    return Records.of(features, torch.cat([truths, view.regions.boxes[chosen]]), truths.new_ones(len(features)))


def _fit(records: Records, samples: Sequence[Sample], classes: tuple[str, ...]) -> dict[str, torch.Tensor]:
    device = records.boxes.device
    truths = pad_sequence([torch.tensor(sample.boxes).float() for sample in samples], batch_first=True)
    labels = pad_sequence([torch.tensor([classes.index(n) for n in sample.labels]) for sample in samples], True)
    nothing = torch.zeros(0)
    relations = exclusive_relations(len(classes), device)
    rows = LabelledRows.of(
        Support(
            classes,
            records.features(),
            records.boxes,
            records.weights,
            nothing,
            truths.to(device),
            labels.to(device),
            relations,
            nothing,
            nothing,
        ),
        own_only=False,
    )
    mean = rows.features.mean(0)
    scale = rows.features.sub_(mean).square().sum(1).mean().rsqrt()
    rows = replace(rows, features=rows.features.mul_(scale))
    terms = detection_objective(rows, Predictor(classes, nothing, nothing)).terms
    fitted = {}
    for name, term, ridge in zip(("classifier", "regressor"), terms, (_CLASS_RIDGE, _BOX_RIDGE), strict=True):
        start = mean.new_zeros(len(mean) + 1, term.outputs)
        weights = (
            NewtonCG(steps=30, rows=4000, tolerance=1e-3)
            .minimise(Objective([term], ridge / len(rows.labels)), start)
            .weights
        )
        slopes = scale * weights[:-1]  # undo the scaling, so that the predictor takes the extractor's own rows
        fitted[name] = torch.cat([slopes, weights[-1:] - mean @ slopes]).cpu()
    return fitted
