import pytest
import torch

from fsodcg import FewShotDetector
from fsodcg.cli import main
from fsodcg.meta import PriorLearner
from fsodcg.methods import DefaultMethod
from fsodcg.solvers import NewtonCG
from tests.meta.conftest import doubled, fitted


@pytest.fixture(scope="module")
def prior(tmp_path_factory):
    return fitted(PriorLearner(rate=0.05), tmp_path_factory.mktemp("run"), shots=2)


@pytest.mark.parametrize("name", ["scales", "centre", "nuisance"])
def test_the_implicit_gradient_is_that_of_finite_differences(name, prior, monkeypatch):
    monkeypatch.setattr("fsodcg.meta.prior._SOLVER", NewtonCG(steps=50, cg_steps=80, rows=10**6, tolerance=1e-14))
    monkeypatch.setattr("fsodcg.meta.prior._CG_STEPS", 200)
    learner, episode = prior[0].learner.double(), doubled(prior[0].episodes[0])
    parameter = getattr(learner, name)
    direction = torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    (gradient,) = torch.autograd.grad(learner.loss(episode), parameter)
    start, losses = parameter.data, []
    for step in (1e-5, -1e-5):
        parameter.data = start + step * direction
        losses.append(learner.loss(episode).item())
    parameter.data = start
    assert float((gradient * direction).sum()) == pytest.approx((losses[0] - losses[1]) / 2e-5, rel=0.01)


def test_teach_takes_a_prior_for_its_own_extractor_alone(prior, trained, scene_files, scenes, tmp_path, capsys):
    teach = ["teach", str(scene_files / "shots.json"), "--out", str(tmp_path / "model")]
    tiny, scores = ["--extractor", "fsodcg.extractors.ColourBlobs"], []
    for choice in (prior[1], "none", "default"):
        assert main([*teach, *tiny, "--prior", str(choice)]) == 0
        detector = FewShotDetector.load(tmp_path / "model")
        assert detector.evaluate(scenes[1]).metrics["novel"]["AP50"] > 80
        scores.append(detector.detect(scenes[1].samples[0].image).scores.tolist())
    assert scores[0] != scores[1] == scores[2]
    assert main([*teach, "--prior", str(prior[1])]) == 1
    assert "colour-blobs, not owlvit-dinov2" in capsys.readouterr().err
    assert main([*teach, *tiny, "--prior", str(trained[1])]) == 1
    assert "for another method" in capsys.readouterr().err


def test_the_shipped_prior_is_the_default(owl_dino, coins):
    scores = []
    for method in (None, DefaultMethod(meta_learned=False)):
        detector = FewShotDetector(owl_dino, method=method, device="cpu")
        detector.teach([(*coins, "coin")])
        scores.append(detector.model.lessons[0].head.weights)
    assert not torch.allclose(*scores)
