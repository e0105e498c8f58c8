import pytest
import torch
from torch import nn

from fsodcg.extractors.arithmetic import Int8Linear
from fsodcg.hardware import has_onednn

pytestmark = pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="int8 needs an x86 processor")


@torch.no_grad()
def error(linear, inputs):
    """The mean over tokens, each beside the part of its exact output that differs from token to token."""
    linear.weight.normal_()
    exact = linear(inputs)
    spread = (exact - exact.median(1, keepdim=True).values).norm(dim=2)
    return ((Int8Linear(linear)(inputs.clone()) - exact).norm(dim=2) / spread).mean()


@pytest.fixture
def tokens():
    torch.manual_seed(0)
    return torch.randn(2, 50, 256)


def test_a_huge_token_does_not_blur_the_others(tokens):
    tokens[:, 0] *= 1000
    assert error(nn.Linear(256, 256), tokens) < 0.03


def test_what_an_image_s_tokens_share_does_not_blur_their_differences(tokens):
    assert error(nn.Linear(256, 1024), tokens + 30 * torch.randn(2, 1, 256)) < 0.03


@pytest.mark.parametrize("activation", [nn.GELU(), nn.Identity()])
def test_a_narrowing_layer_takes_inputs_of_either_sign(activation, tokens):
    assert error(nn.Linear(256, 64), activation(tokens)) < 0.04


@torch.no_grad()
def test_queries_keys_and_values_can_share_their_input(tokens):
    before = tokens.clone()
    Int8Linear(nn.Linear(256, 256))(tokens)
    assert torch.equal(tokens, before)
