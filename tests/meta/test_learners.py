"""Each learner's inner loop and meta-gradient."""

import sys
from importlib.util import find_spec

import pytest
import torch
from torch.nn import functional
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from fsodcg.errors import InputError
from fsodcg.meta import MAML, MetaDet, MetaSGD, ThesisLearner
from fsodcg.meta.guided import from_blocks, query_loss, to_blocks
from fsodcg.methods.method import Trace
from fsodcg.methods.softmax import LabelledRows, detection_objective, weights_of

extra = pytest.mark.skipif(not find_spec("learn2learn"), reason="run `make learn2learn`")


def built(learner, episode):
    torch.manual_seed(0)
    learner.build(None, episode.support.features.shape[2])
    return learner.double()


def adapted(learner, episode, steps):
    with torch.no_grad():
        return learner.adapt(episode.support, episode.base, steps, Trace()).predictor


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: ThesisLearner(inner_steps=2), id="thesis"),
        pytest.param(lambda: ThesisLearner(damping=5), id="thesis, damped"),
        pytest.param(lambda: ThesisLearner(generator=False, damping=5), id="regulariser"),
        pytest.param(lambda: ThesisLearner(regulariser=False, damping=5), id="generator"),
        pytest.param(lambda: MetaDet(hidden=8, steps=3), id="metadet"),
        pytest.param(lambda: MAML(steps=3), id="maml", marks=extra),
        pytest.param(lambda: MetaSGD(steps=3), id="meta-sgd", marks=extra),
    ],
)
def test_the_meta_gradient_is_that_of_finite_differences(make, episode):
    learner = built(make(), episode)
    here = parameters_to_vector(learner.parameters()).detach()
    vector_to_parameters(here + 0.01 * torch.randn_like(here), learner.parameters())  # off MetaDet's zero layer
    learner.loss(episode).backward()
    for name, parameter in learner.named_parameters():
        start, direction, losses = parameter.data, torch.randn_like(parameter), []
        for step in (1e-7, -1e-7):
            parameter.data = start + step * direction
            losses.append(learner.loss(episode).item())
        parameter.data = start
        slope = float((parameter.grad * direction).sum())
        assert slope != 0, name
        assert slope == pytest.approx((losses[0] - losses[1]) / 2e-7, rel=1e-4, abs=1e-7), name


def test_the_generator_starts_only_the_novel_classes_from_their_own_shots(episode):
    learner = built(ThesisLearner(), episode)
    start = adapted(learner, episode, steps=0)
    shot, networks = episode.support.features[episode.support.owners[:, 2], 0][0], learner.generate
    assert torch.allclose(start.classifier[:-1, 2], functional.normalize(networks.classifier(shot), dim=0))
    assert torch.allclose(start.regressor[:-1, 8:].flatten(), 0.1 * networks.box_weights(shot))
    assert torch.allclose(start.regressor[-1, 8:], 0.1 * networks.box_bias(shot))
    assert torch.allclose(start.classifier[:-1, [0, 1, 3]], functional.normalize(episode.base.classifier[:-1], dim=0))
    assert torch.equal(start.regressor[:, :8], episode.base.regressor)


def test_the_regulariser_is_equation_3_19(episode):
    hold = built(ThesisLearner(), episode).hold
    moved = torch.randn(len(hold.regressor), 16, dtype=torch.float64)  # three classes, background, then their boxes
    expected = (hold.classifier * moved[:-1, [0, 1, 3]].T).square().sum()
    expected += (hold.regressor * moved[:, 4:12].T).square().sum()
    assert torch.allclose((hold(episode.support.classes, episode.base) * moved.square()).sum(), expected)


def test_metadets_loss_has_two_terms_and_it_learns_the_large_sample_weights(episode):
    learner = built(MetaDet(hidden=16, detection_weight=0.5, steps=3, pull=1e4, rate=0.01), episode)
    fitted = learner._few_shot(episode.support, episode.base, 3, Trace())

    def distance(predictor):
        return (to_blocks(predictor)[2] - to_blocks(episode.teacher)[2]).square().sum()

    assert torch.allclose(learner.loss(episode), distance(fitted) + 0.5 * query_loss(fitted, episode))
    optimiser = learner.optimiser()
    for _ in range(40):
        optimiser.zero_grad()
        learner.loss(episode).backward()
        optimiser.step()
    assert distance(adapted(learner, episode, 3)) < 0.2 * distance(fitted)


def test_blocks_hold_a_predictor(episode):
    whole = episode.teacher
    assert torch.equal(to_blocks(whole)[1, :, 1:], whole.regressor[:, 4:8])
    again = from_blocks(whole.classes, to_blocks(whole), whole.classifier[:, -1])
    assert torch.equal(weights_of(again), weights_of(whole))


@extra
@pytest.mark.parametrize("kind", [MAML, MetaSGD])
def test_learn2learn_takes_plain_gradient_steps(kind, episode):
    learner = built(kind(inner_rate=0.02), episode)
    start = adapted(learner, episode, 0)
    objective = detection_objective(LabelledRows.of(episode.support), start)
    weights = weights_of(start)
    for _ in range(3):
        weights = weights - 0.02 * torch.func.grad(lambda each: objective(objective.project(each)))(weights)
    assert torch.allclose(weights_of(adapted(learner, episode, 3)), objective.project(weights), atol=1e-7)


def test_learners_say_what_they_lack(monkeypatch):
    monkeypatch.setitem(sys.modules, "learn2learn", None)
    with pytest.raises(InputError, match="make learn2learn"):
        MetaSGD()
    with pytest.raises(InputError, match="nothing to learn"):
        ThesisLearner(generator=False, regulariser=False)
