import pytest
import torch

from fsodcg.errors import InputError
from fsodcg.extractors.backbones import Pyramid, body_named
from fsodcg.extractors.rcnn_network import Architecture, Network


@pytest.mark.parametrize(
    "name",
    ["torchvision/resnet18", "torchvision/mobilenet_v3_small", "torchvision/regnet_y_400mf", "timm/test_convnext"],
)
def test_every_trainable_weight_gets_a_gradient(name):
    """DDP fails otherwise."""
    pyramid = Pyramid(body_named(name, pretrained=False), [8, 16], channels=4)
    pyramid.freeze(4, statistics=False)
    maps = pyramid(torch.rand(2, 3, 64, 96))
    assert [level.shape[1:] for level in maps.values()] == [(4, 8, 12), (4, 4, 6), (4, 2, 3)]
    sum(level.sum() for level in maps.values()).backward()
    assert all(parameter.grad is not None for parameter in pyramid.parameters() if parameter.requires_grad)


def test_early_stages_and_batch_norms_stay_as_they_were():
    pyramid = Pyramid(body_named("timm/resnet10t", pretrained=False), [16, 32], channels=4)
    pyramid.freeze(8, statistics=True)
    before = {key: value.clone() for key, value in pyramid.body.state_dict().items()}
    sum(level.sum() for level in pyramid.train()(torch.rand(2, 3, 64, 64)).values()).backward()
    torch.optim.SGD(pyramid.parameters(), lr=1).step()
    changed = {key: value for key, value in pyramid.body.state_dict().items() if not value.equal(before[key])}
    assert {key.split(".")[0] for key in changed} == {"layer3", "layer4"}
    assert all(value.ndim == 4 for value in changed.values())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("resnet18", "is no backbone"),
        ("timm/local-dir:resnet18", "is no backbone"),
        ("torchvision/fasterrcnn_resnet50_fpn", "is no backbone"),
        ("timm/vit_tiny_patch16_224", "convolutional"),
        ("torchvision/squeezenet1_1", "convolutional"),
        ("timm/test_convnext", r"strides \[4, 8, 16, 32\], not \[2, 4\]"),
    ],
)
def test_unusable_backbones_are_refused(name, message):
    with pytest.raises(InputError, match=message):
        Pyramid(body_named(name, pretrained=False), [2, 4], channels=4)


@pytest.mark.parametrize("strides", [[], [8, 32], [16, 8], [32, 64], [6]])
def test_strides_must_double(strides):
    with pytest.raises(InputError, match="must double"):
        Architecture(strides=strides)


def test_boxes_keep_their_precision_under_autocast():
    architecture = Architecture("timm/test_resnet", [16], channels=4, head_width=8, proposals=10)
    network = Network(body_named(architecture.backbone, pretrained=False), architecture, classes=1).eval()
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
        (found,) = network([torch.rand(3, 64, 640)])
    assert not found["boxes"].bfloat16().float().equal(found["boxes"].float())
