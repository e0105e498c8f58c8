import pytest
import torch

from fsodcg.solvers.products import pull, push


@pytest.mark.parametrize(
    ("rows", "width", "outputs"), [(1003, 301, 5), (1000, 301, 1), (3, 70_000, 2), (999, 301, 60), (9, 4, 2)]
)
def test_the_fast_products_equal_exact_ones(rows, width, outputs):
    torch.manual_seed(0)
    features, weights, slope = torch.randn(rows, width), torch.randn(width, outputs), torch.randn(rows, outputs)
    assert torch.allclose(push(features, weights).double(), features.double() @ weights.double(), atol=0.01)
    assert torch.allclose(pull(features, slope).double(), features.double().T @ slope.double(), atol=0.01)
