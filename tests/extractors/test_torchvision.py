"""torchvision's detectors with random weights, against torchvision's own output."""

import pytest
import torch
from torchvision import models
from torchvision.transforms.functional import to_tensor

from fsodcg.data.synthetic import generate_scenes
from fsodcg.errors import InputError
from fsodcg.extractors import FasterRCNN, TorchvisionDetector, TorchvisionModel, detector_named
from fsodcg.extractors.registry import from_spec, spec_of
from fsodcg.extractors.weights import file_revision

IMAGE = generate_scenes(1).samples[0].image.crop((0, 0, 96, 71))
SMALL = {"min_size": 64, "max_size": 96}
MOBILE = "fasterrcnn_mobilenet_v3_large_320_fpn"


def built(builder, classes=3, **options):
    """Batch norms learn the image's statistics first; random weights give no usable output without that."""
    torch.manual_seed(0)
    model = models.get_model(builder, weights=None, weights_backbone=None, num_classes=classes, **options)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():
        model.backbone(model.transform([to_tensor(IMAGE), torch.rand(3, 71, 96)])[0].tensors)
    return model.eval()


def own_output(model):
    with torch.no_grad():
        (found,) = model([to_tensor(IMAGE)])
    assert len(found["scores"])
    return found


def assert_identical(extractor, model, names):
    regions, own = extractor.extract(IMAGE), own_output(model)
    found = extractor.detect(regions)
    assert found.boxes.equal(own["boxes"]) and found.scores.equal(own["scores"])
    assert found.labels == [names[label] for label in own["labels"]]
    return regions


@pytest.mark.parametrize(
    ("builder", "options"),
    [
        ("maskrcnn_resnet50_fpn", {**SMALL, "rpn_post_nms_top_n_test": 12, "box_detections_per_img": 2}),
        ("ssdlite320_mobilenet_v3_large", {"score_thresh": 0.34, "detections_per_img": 5}),
        ("retinanet_resnet50_fpn", {**SMALL, "score_thresh": 0.01, "detections_per_img": 5}),
    ],
)
def test_a_state_dict_gives_torchvisions_detections(tmp_path, builder, options):
    model = built(builder, **options)
    torch.save(model.state_dict(), tmp_path / "model.pth")
    extractor = from_spec(spec_of(TorchvisionDetector(builder, str(tmp_path / "model.pth"), ["a", "b"], options)))
    regions = assert_identical(extractor, model, ["__background__", "a", "b"])
    assert extractor.classes == ["a", "b"]
    assert len(regions.features.unique(dim=0)) > 5 and len(regions.features) == len(regions.boxes)
    assert (regions.boxes.amax(0)[2:] - torch.tensor(IMAGE.size)).abs().max() < 20  # in the image's own pixels


def test_a_built_model_detects_but_cannot_be_saved():
    model = built(MOBILE, **SMALL)
    extractor = TorchvisionModel(model, ["a", "b"])
    assert_identical(extractor, model, ["", "a", "b"])
    assert extractor.fingerprint() != TorchvisionModel(model, ["a", "b"]).fingerprint()
    with pytest.raises(InputError, match="cannot be saved"):
        spec_of(extractor)
    with pytest.raises(InputError, match="label 2, which has no name"):
        TorchvisionModel(model, ["a"]).detect(extractor.extract(IMAGE))


def test_class_names_come_from_a_file_beside_the_weights(tmp_path):
    model = models.get_model(MOBILE, weights=None, weights_backbone=None, num_classes=3)
    torch.save({"model": model.state_dict()}, tmp_path / "pets.pth")
    with pytest.raises(InputError, match=r"does not fit.*size mismatch"):
        detector_named(f"{MOBILE}:{tmp_path / 'pets.pth'}").extract(IMAGE)
    (tmp_path / "pets.txt").write_text("\ufeffcat\n小狗\n\n", encoding="utf-8")
    assert detector_named(f"{MOBILE}:{tmp_path / 'pets.pth'}").classes == ["cat", "小狗"]


def publish(builder, state, folder, monkeypatch):
    """Let `state` stand for the builder's COCO weights, for torchvision too."""
    torch.save(state, folder / "weights")
    file = (folder / "weights").rename(folder / f"coco-{file_revision(folder / 'weights')[7:15]}.pth")
    monkeypatch.setattr(models.get_model_weights(builder).DEFAULT.value, "url", file.as_uri())
    monkeypatch.setenv("TORCH_HOME", str(folder / "home"))
    return file


@pytest.mark.parametrize("builder", ["fasterrcnn_resnet50_fpn", "fasterrcnn_resnet50_fpn_v2"])
def test_coco_weights_by_name_or_file_give_torchvisions_detections(tmp_path, monkeypatch, builder):
    options = {**SMALL, "rpn_post_nms_top_n_test": 12}
    names = models.get_model_weights(builder).DEFAULT.meta["categories"]
    state = built(builder, 91, **options).state_dict()
    bias = state["roi_heads.box_predictor.cls_score.bias"]
    bias[[index for index, name in enumerate(names) if name == "N/A"]] = -30  # as training leaves them
    bias[[0, 1, 13, 90]] = 4
    if not builder.endswith("v2"):  # this one has frozen batch norms
        state = {key: value for key, value in state.items() if not key.endswith("num_batches_tracked")}
    file = publish(builder, state, tmp_path, monkeypatch)
    extractor = FasterRCNN(builder)
    model = models.get_model(builder, weights="DEFAULT", **options).eval()
    assert_identical(TorchvisionDetector(builder, options=options), model, names)

    assert len(extractor.classes) == 80 and extractor.fingerprint() == detector_named(str(file)).fingerprint()
    extractor.network.transform, extractor.network.rpn._post_nms_top_n = model.transform, model.rpn._post_nms_top_n
    found, own = extractor.detect(extractor.extract(IMAGE)), own_output(model)
    assert found.labels == [names[label] for label in own["labels"]] and "toothbrush" in found.labels
    torch.testing.assert_close(found.boxes, own["boxes"], atol=1e-3, rtol=0)
    torch.testing.assert_close(found.scores, own["scores"], atol=1e-5, rtol=0)


def test_a_failed_download_says_what_to_do(tmp_path, monkeypatch):
    publish(MOBILE, {}, tmp_path, monkeypatch).unlink()
    with pytest.raises(InputError, match=f"cannot download .*give {MOBILE}:FILE"):
        detector_named(MOBILE)


@pytest.mark.parametrize(
    ("text", "message"),
    [("fasterrcnn", "names no detector"), ("./gone", "names no detector"), ("runs/last.ckpt", "cannot read")],
)
def test_what_names_nothing_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        detector_named(text)
