"""On a GPU, the detector gives what it gives on a CPU."""

import pytest
import torch

from fsodcg import FewShotDetector
from fsodcg.data import sample_shots
from fsodcg.extractors import ColourBlobs
from fsodcg.solvers import conjugate_gradient

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def test_a_model_moves_between_devices(scenes, tmp_path):
    precisions = []
    for home, away in (("cpu", "cuda"), ("cuda", "cpu")):
        detector = FewShotDetector(ColourBlobs(["red"]), device=home)
        detector.teach(sample_shots(scenes[0], 3, 0))
        detector.save(tmp_path / home)
        moved = FewShotDetector.load(tmp_path / home, device=away)
        precisions += [each.evaluate(scenes[1]).metrics["novel"]["AP"] for each in (detector, moved)]
    assert min(precisions) > 50
    assert max(precisions) - min(precisions) < 1


def test_conjugate_gradient_never_waits_for_the_gpu():
    diagonal = torch.arange(1.0, 5.0, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        solution = conjugate_gradient(diagonal.mul, torch.ones_like(diagonal), 4)
        with pytest.raises(RuntimeError, match="synchroniz"):
            solution.sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.allclose(solution, 1 / diagonal, atol=1e-5)
