"""TFA and HDA, against plain PyTorch written from their descriptions."""

from dataclasses import dataclass, field, replace

import pytest
import torch
from torch.nn import functional
from torchvision.models.detection._utils import BoxCoder
from torchvision.ops import box_iou

from fsodcg.bank.cache import RegionCache
from fsodcg.bank.scene import Scene
from fsodcg.data import sample_shots
from fsodcg.detector import FewShotDetector
from fsodcg.errors import InputError
from fsodcg.extractors import ColourBlobs
from fsodcg.extractors.fitted_base import FittedBase
from fsodcg.methods import HDA, TFA, DefaultMethod, TwoPhaseTFA
from fsodcg.methods.base_head import fit_base_predictor
from fsodcg.methods.method import Trace
from fsodcg.methods.softmax import (
    LabelledRows,
    detection_objective,
    random_predictor,
    sample_regions,
    unclaimed,
    weights_of,
)
from fsodcg.solvers import SGD, AbsoluteError, NewtonCG, Result, Solver, Status
from fsodcg.trials import Bench

BASE, NOVEL = ["square_0", "disc_1", "square_3", "disc_4"], ["wedge_2", "wedge_5"]


def alone(work, items):
    return work(items)


def base_only(pool):
    samples = [sample.select([label in BASE for label in sample.labels]) for sample in pool.samples]
    return [sample for sample in samples if sample.labels]


@pytest.fixture(scope="module")
def bench(scenes):
    predictor = fit_base_predictor(ColourBlobs(), base_only(scenes[0]), BASE, None, alone)
    return Bench(FittedBase(ColourBlobs(), predictor), None, alone)


def trial_of(bench, scenes, method, k=2):
    return bench.prepare([sample_shots(scenes[0], k, 0)], method)[0]


@pytest.fixture(scope="module")
def support(bench, scenes):
    return trial_of(bench, scenes, TFA()).memory.support(sorted(BASE + NOVEL), {}, bench.extractor)


def reference_loss(support, weights, cosine, power=2):
    """Faster R-CNN's loss, in which a record knows only its own box."""
    classes, entropy, box_error, count = len(support.classes), 0, 0, 0
    for features, boxes, real, owners in zip(
        support.features, support.boxes, support.weights > 0, support.owners, strict=True
    ):
        features, boxes, label = features[real].to(weights), boxes[real], int(owners.nonzero())
        is_object = box_iou(boxes, boxes[:1])[:, 0] >= 0.5
        outputs = features @ weights[:-1] + weights[-1]
        logits = 20 * functional.normalize(features, dim=1) @ weights[:-1] if cosine else outputs
        labels = torch.where(is_object, label, classes)
        entropy += functional.cross_entropy(logits[:, : classes + 1], labels, reduction="sum")
        targets = BoxCoder((10, 10, 5, 5)).encode_single(boxes[:1].expand_as(boxes), boxes)
        deltas = outputs[:, classes + 1 + 4 * label :][:, :4]
        box_error += (deltas - targets)[is_object].abs().pow(power).sum()
        count += len(labels)
    return (entropy + box_error) / count


@dataclass
class Spy(Solver):
    """Keeps the problem that it is given, and takes no step."""

    problems: list = field(default_factory=list)

    def minimise(self, objective, start, observe=None):
        self.problems.append((objective, start))
        return Result(start, Status.OUT_OF_STEPS, 0, 0)


@pytest.mark.parametrize("cosine", [True, False])
def test_the_loss_is_faster_rcnns(support, cosine):
    like = random_predictor(support.classes, support.features, cosine)
    weights, rows = 10 * weights_of(like), LabelledRows.of(support)
    assert torch.allclose(detection_objective(rows, like)(weights), reference_loss(support, weights, cosine))
    absolute = detection_objective(rows, like, AbsoluteError)
    assert torch.allclose(absolute(weights), reference_loss(support, weights, cosine, power=1))


def test_tfa_starts_from_the_base_detector_and_takes_the_thesiss_steps(bench, support):
    spy, base = Spy(), bench.extractor.predictor
    start = TFA(spy, cosine=False).fit(support, bench.extractor, Trace()).predictor
    places = [support.classes.index(name) for name in BASE]
    assert torch.equal(start.classifier[:, [*places, -1]], base.classifier)
    assert torch.equal(start.regressor.unflatten(1, (-1, 4))[:, places].flatten(1), base.regressor)

    weights = weights_of(start).double()
    for damping in (0.4, 0.36):  # two CG steps minimise the quadratic model over the span of g and Hg
        weights = weights.detach().requires_grad_()
        (gradient,) = torch.autograd.grad(reference_loss(support, weights, False), weights, create_graph=True)

        def times(vector, weights=weights, gradient=gradient, damping=damping):
            return torch.autograd.grad(gradient, weights, vector, retain_graph=True)[0] + damping * vector

        span = torch.stack([gradient.detach(), times(gradient.detach())])
        curvature = span.flatten(1) @ torch.stack([times(each) for each in span]).flatten(1).T
        weights = weights - torch.tensordot(
            torch.linalg.solve(curvature, span.flatten(1) @ gradient.flatten()), span, 1
        )
    solver = NewtonCG.fixed(2, damping=0.4, damping_decay=0.9)
    fitted = TFA(solver, cosine=False).fit(support, bench.extractor, Trace()).predictor
    assert torch.allclose(weights_of(fitted).double(), weights, atol=1e-4)


def test_sgd_is_torchs(support):
    like = random_predictor(support.classes, support.features, cosine=False)
    weights = weights_of(like).requires_grad_()
    optimiser = torch.optim.SGD([weights], 0.01, momentum=0.9, weight_decay=0.1)
    for _ in range(5):
        optimiser.zero_grad()
        reference_loss(support, weights, False, power=1).backward()
        optimiser.step()
    objective = detection_objective(LabelledRows.of(support), like, AbsoluteError)
    assert torch.allclose(SGD(5, 0.01, decay=0.1).minimise(objective, weights_of(like)).weights, weights, atol=1e-6)


def test_a_turn_of_sgds_batches_is_the_whole_gradient(support):
    like = random_predictor(support.classes, support.features, cosine=False)
    objective, start = detection_objective(LabelledRows.of(support), like), weights_of(like)
    whole, first, turn = (
        SGD(steps, rate, momentum=0, decay=0, batch=batch).minimise(objective, start).weights - start
        for steps, rate, batch in ((1, 3e-4, 12), (1, 3e-4, 4), (3, 1e-4, 4))
    )
    assert (turn - whole).norm() < 0.01 * whole.norm() < 0.1 * (first - whole).norm()
    assert SGD(200, 1e30).minimise(objective, start).status is Status.NOT_FINITE


def test_two_phase_tfa_fits_the_novel_classes_alone_first(bench, support, monkeypatch):
    calls = []

    def minimise(self, objective, start, observe=None):
        calls.append((self.steps, self.rate, objective.terms[0].outputs, len(objective.terms[0].groups.unique())))
        return Result(start + 1, Status.OUT_OF_STEPS, self.steps, 0)

    monkeypatch.setattr(SGD, "minimise", minimise)
    head = TwoPhaseTFA(cosine=False).fit(support, bench.extractor, Trace())
    assert calls == [(1500, 0.01, 3, 4), (32_000, 0.001, 7, 12)]
    assert head.predictor.classifier[-1, [support.classes.index(name) for name in NOVEL]].tolist() == [2, 2]


def test_at_most_a_quarter_of_the_rows_are_foreground(bench, scenes):
    sample = scenes[0].samples[0]
    view, truths = Scene(sample.image).view(bench.extractor), torch.tensor(sample.boxes[:1]).float()
    is_object = box_iou(view.regions.boxes, truths)[:, 0] >= 0.5
    chosen = sample_regions(view, truths, 8, torch.Generator().manual_seed(0))
    assert is_object.sum() > 1
    assert (len(chosen.unique()), is_object[chosen].sum()) == (7, 1)


def test_hda_sees_only_what_the_base_detector_leaves(bench, scenes):
    base, hidden = bench.extractor.predictor, 0
    for sample in scenes[1].samples:
        view = Scene(sample.image).view(bench.extractor)
        probabilities = (view.rows @ base.classifier[:-1] + base.classifier[-1]).softmax(1)
        is_background = probabilities[:, -1] > probabilities[:, :-1].amax(1)
        detected = torch.isclose(probabilities[:, :-1, None], view.base.scores, rtol=1e-5, atol=0).flatten(1).any(1)
        assert torch.equal(unclaimed(base, view), is_background & ~detected)
        hidden += int((is_background & detected).sum())
    assert hidden


def test_augmentation_redraws_the_foreground_alone(bench, scenes):
    support, spy = trial_of(bench, scenes, HDA()).memory.support(NOVEL, {}, bench.extractor), Spy()
    for copies in (0, 5):
        HDA(spy, copies=copies).fit(support, bench.extractor, Trace())
    (plain, _), (noisy, _) = spy.problems

    def rows(objective, objects):
        term = objective.terms[0]
        return term.features[(term.loss.targets < 2) == objects][:, :-1]

    originals, drawn = rows(plain, True).repeat(5, 1), rows(noisy, True)
    assert torch.equal(rows(noisy, False), rows(plain, False))
    assert float((drawn == 0).float().mean()) == pytest.approx(0.5, abs=0.05)
    assert float((drawn / 2 - originals)[(drawn > 0) & (originals > 0.4)].std()) == pytest.approx(0.1, abs=0.02)
    assert drawn.min() == 0
    assert not torch.equal(rows(noisy.redraw(), True), drawn)


SEARCHED = replace(NewtonCG.fixed(100), search=True)


@pytest.mark.parametrize(
    "method",
    [TFA(SEARCHED), TFA(SEARCHED, cosine=False), TwoPhaseTFA(shorten=40), HDA(), HDA(copies=5), DefaultMethod()],
    ids=["tfa_cg", "plain", "tfa_sgd", "hda_cg", "hda_cg_aug", "default"],
)
def test_each_method_learns_and_only_tfa_touches_the_base_detections(bench, scenes, method):
    samples, model = scenes[1].samples, bench.teach(trial_of(bench, scenes, method, k=5), method, NOVEL, Trace())
    found = bench.detect(samples, [(), model.lessons])
    before, after = bench.score(samples, found, BASE, NOVEL)
    assert before["bAP50"] > 90
    assert before["nAP"] == 0
    assert min(after["bAP50"], after["nAP50"]) > 70
    for untouched, taught in found:
        kept = taught[taught.named(BASE)]
        same = torch.equal(kept.boxes, untouched.boxes) and torch.equal(kept.scores, untouched.scores)
        assert not len(untouched) or (same and kept.labels == untouched.labels) != method.refits_base


def test_a_published_method_asks_for_a_base_detector(scenes):
    with pytest.raises(InputError, match="fit_base"):
        FewShotDetector(ColourBlobs(), method=HDA()).teach(sample_shots(scenes[0], 1, 0))


def test_the_fitted_base_head_is_cached_by_its_labels(scenes, tmp_path, monkeypatch):
    samples, cache = base_only(scenes[0])[:8], RegionCache(tmp_path)
    first = fit_base_predictor(ColourBlobs(), samples, BASE, cache, alone)
    renamed = [replace(sample, labels=sample.labels[::-1]) for sample in samples]
    assert not torch.equal(fit_base_predictor(ColourBlobs(), renamed, BASE, cache, alone).classifier, first.classifier)
    monkeypatch.delattr(NewtonCG, "minimise")
    assert torch.equal(fit_base_predictor(ColourBlobs(), samples, BASE, cache, alone).classifier, first.classifier)
