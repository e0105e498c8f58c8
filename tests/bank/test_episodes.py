"""The bank on the device, and the episodes drawn from it."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fsodcg.bank.device import fill_bank
from fsodcg.bank.episodes import EpisodePlan, Episodes
from fsodcg.bank.records import IS, Records
from fsodcg.boxes import areas
from fsodcg.data.synthetic import generate_scenes, shape_names
from fsodcg.errors import InputError
from fsodcg.extractors import Predictor
from fsodcg.meta import MetaDet, ThesisLearner

CLASSES, WIDTH = shape_names(6), 8
SAMPLES = generate_scenes(40).samples
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def record(samples):
    """Records of unequal length, whose rows all lie on the shot's box."""

    def one(box):
        rows = 5 + int(box[0]) % 4
        features = torch.rand(rows, WIDTH, generator=torch.Generator().manual_seed(int(box.sum())))
        return Records.of(features, torch.tensor(box).float().expand(rows, 4), torch.ones(rows))

    return [[one(box) for box in sample.boxes] for sample in samples]


def bank_of(samples=SAMPLES, limit=10**9, shots=None, device="cpu"):
    return fill_bank(samples, CLASSES, torch.eye(6, device=device), record, limit, shots)


def detector(device="cpu"):
    """Knows one class more than the bank, in another order."""
    weights = 0.1 * torch.randn(WIDTH + 1, 36, generator=torch.Generator().manual_seed(0)).to(device)
    return Predictor(("other", *CLASSES[::-1]), weights[:, :8], weights[:, 8:])


def pairs(boxes, labels):
    return sorted((box, int(label)) for box, label in zip(boxes.tolist(), labels, strict=True) if box[2] > box[0])


@pytest.mark.parametrize("limit", [7_000, 12_345, 30_000])
def test_the_bank_keeps_its_bound_and_its_balance(limit):
    bank = bank_of(limit=limit)
    held = sum(
        part.untyped_storage().nbytes()
        for part in {**vars(bank.records), **vars(bank)}.values()
        if torch.is_tensor(part)
    )
    assert 0.8 * limit < held <= limit
    assert held == bank.nbytes
    counts = Counter(bank.labels[:, 0].tolist()).values()
    assert len(counts) == 6
    assert max(counts) - min(counts) <= 1


def test_a_bank_can_be_capped_by_shots_and_must_hold_two():
    assert bank_of(shots=3).members.shape == (6, 3)
    with pytest.raises(InputError, match="bank_gb"):
        bank_of(limit=2000)


def test_a_crowd_is_no_shot_and_leaves_its_class_incomplete():
    first = SAMPLES[0]
    crowded = replace(first, crowd=np.arange(len(first.labels)) == 0)
    bank = bank_of([crowded, *SAMPLES[1:]])
    assert len(bank.records) == sum(len(sample.labels) for sample in SAMPLES) - 1
    assert (~bank.complete).nonzero().tolist() == [
        [int(row), CLASSES.index(first.labels[0])] for row in (bank.images == 0).nonzero()
    ]


def test_the_query_is_fully_labelled_and_the_support_knows_only_its_shots():
    episodes = Episodes(bank_of(), EpisodePlan(30, shots=[1, 4], ways=[2, 5], queries=2), seed=0)
    shapes = set()
    for episode in episodes:
        support, query = episode.support, episode.query
        shapes.add((episode.k, len(support.classes)))
        assert support.owners.sum(0).tolist() == [episode.k] * len(support.classes)
        assert query.owners.sum(0).tolist() == [2] * len(support.classes)
        assert not set(support.images.tolist()) & set(query.images.tolist())
        assert torch.equal(support.embeddings.T.bool(), support.relations == IS)
        assert query.complete.all()
        assert not support.complete.any()
        for part in (support, query):
            assert torch.equal(part.truths[:, 0], part.boxes[:, 0])
        for image, truths, labels in zip(query.images, query.truths, query.labels, strict=True):
            assert pairs(truths, labels) == pairs(SAMPLES[image].boxes, map(CLASSES.index, SAMPLES[image].labels))
        for image, truths, labels in zip(support.images, support.truths, support.labels, strict=True):
            shots = support.images == image
            assert pairs(truths, labels) == pairs(support.boxes[shots, 0], support.labels[shots, 0])
    assert shapes == {(1, 2), (1, 5), (4, 2), (4, 5)}


def test_a_class_with_few_boxes_is_still_taught():
    for episode in Episodes(bank_of(shots=2), EpisodePlan(10, shots=10, queries=5), seed=0):
        assert episode.support.owners.any(0).all()
        assert (areas(episode.support.truths[:, 0]) > 0).all()
        assert not set(episode.support.images.tolist()) & set(episode.query.images.tolist())


def test_the_pseudo_base_detector_has_the_weights_of_the_first_classes():
    whole = detector()
    episode = Episodes(bank_of(), EpisodePlan(), 0, whole)[3]
    places = [whole.classes.index(CLASSES[label]) for label in episode.support.embeddings.argmax(1)]
    assert episode.base.classes == episode.support.classes[:4]
    for predictor, known in ((episode.base, places[:4]), (episode.teacher, places)):
        assert torch.equal(predictor.classifier, whole.classifier[:, [*known, -1]])
        assert torch.equal(
            predictor.regressor, whole.regressor[:, [4 * at + side for at in known for side in range(4)]]
        )


def test_an_episode_depends_on_its_seed_and_number_alone():
    bank = bank_of()

    def drawn(seed, first, index):
        episodes = Episodes(bank, EpisodePlan(5), seed)
        episodes.first = first
        torch.rand(1)
        return tuple(episodes[index].support.images.tolist())

    assert drawn(0, 0, 4) == drawn(0, 3, 1)
    assert len({drawn(0, 0, 4), drawn(1, 0, 4), drawn(0, 0, 3), drawn(0, 5, 4)}) == 4


class FromHost(TorchDispatchMode):
    """Notes each tensor that is made from Python's data, and each copy from the CPU to another device."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        given = [part for part in torch.utils._pytree.tree_leaves(args) if torch.is_tensor(part)]
        crosses = torch.is_tensor(result) and not result.is_cpu and any(part.is_cpu and part.ndim for part in given)
        if crosses or "lift_fresh" in str(function):
            self.seen.append(function)
        return result


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize("kind", [ThesisLearner, MetaDet])
def test_a_step_copies_nothing_from_the_host(kind, device):
    episodes = Episodes(bank_of(device=device), EpisodePlan(shots=2), 0, detector(device))
    learner = kind(steps=2)
    learner.build(None, WIDTH)
    learner.to(device)
    with FromHost() as watch:
        learner.loss(episodes[0]).backward()
        assert watch.seen == []
        episodes.bank.images[[0, 1]]  # the kind of slip that it must notice
    assert watch.seen
