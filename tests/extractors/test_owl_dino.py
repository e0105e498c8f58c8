"""The default extractor, with its real weights."""

import pytest
import torch
from PIL import Image
from skimage import data
from torch.nn import functional
from torchvision.ops import box_convert
from transformers import AutoProcessor, Dinov2Model, OwlViTForObjectDetection

from fsodcg import FewShotDetector, InputError
from fsodcg.extractors import OwlDino
from fsodcg.extractors.pooling import pool
from fsodcg.hardware import has_onednn
from fsodcg.methods.default.prior import shipped_prior

CAT = Image.fromarray(data.chelsea())


@torch.no_grad()
def test_boxes_and_scores_are_those_of_transformers(owl_dino):
    name, image = owl_dino.settings()["owlvit"], CAT.resize((768, 768))
    inputs = AutoProcessor.from_pretrained(name)(text=[["a photo of a cat"]], images=image, return_tensors="pt")
    expected = OwlViTForObjectDetection.from_pretrained(name)(**inputs)
    regions = owl_dino.extract(image)
    boxes = 768 * box_convert(expected.pred_boxes[0], "cxcywh", "xyxy").clamp(0, 1)
    torch.testing.assert_close(regions.boxes, boxes, atol=0.1, rtol=0)
    logits = owl_dino.score_names(regions.features.float(), owl_dino.embed_names(["cat"]))
    torch.testing.assert_close(logits, expected.logits[0], atol=0.05, rtol=0)

    small = torch.tensor(list(image.resize((448, 448), Image.Resampling.BICUBIC).tobytes())).view(448, 448, 3) / 255
    pixels = (small - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    dino = Dinov2Model.from_pretrained(owl_dino.settings()["dinov2"])
    patches = dino(pixels.permute(2, 0, 1)[None]).last_hidden_state[0, 1:]
    assert functional.cosine_similarity(regions.maps["patches"].float().flatten(0, 1), patches).min() > 0.99


def test_the_accurate_preset_adds_the_mirrored_images_regions(owl_dino):
    both = OwlDino(preset="accurate", precision="float32").extract(CAT)
    plain, flipped = owl_dino.extract(CAT), owl_dino.extract(CAT.transpose(Image.Transpose.FLIP_LEFT_RIGHT))
    back = flipped.boxes[:, [2, 1, 0, 3]] * torch.tensor([-1, 1, -1, 1]) + torch.tensor([CAT.width, 0] * 2)
    assert (both.boxes - torch.cat([plain.boxes, back])).abs().mean() < 0.05
    patches = (plain.maps["patches"] + flipped.maps["patches"].flip(1)) / 2
    assert (both.maps["patches"] - patches).abs().mean() < 0.01


def test_pooling_is_the_mean_over_the_covered_patches():
    patches = torch.randn(8, 8, 5, generator=torch.Generator().manual_seed(0))
    inside, wide, core = (patches[edge:-edge, edge:-edge].sum((0, 1)) for edge in (2, 1, 3))
    expected = functional.normalize(torch.stack([inside, wide - inside, core]))
    torch.testing.assert_close(pool(patches, torch.tensor([[0.25, 0.25, 0.75, 0.75]])), expected.view(1, -1))


@pytest.mark.parametrize("precision", ["auto", "int8"])
def test_a_model_runs_at_another_precision_and_base_detections_never_change(precision, owl_dino, coins, tmp_path):
    if precision == "int8" and not has_onednn(torch.device("cpu")):
        pytest.skip("int8 needs an x86 processor")
    teacher = FewShotDetector(owl_dino, device="cpu")
    teacher.teach([(*coins, "coin")])
    teacher.save(tmp_path / "model")
    detector = FewShotDetector.load(tmp_path / "model", precision=precision, device="cpu")
    assert detector.detect(coins[0]).labels.count("coin") == 24
    extractor = detector.model.extractor
    assert (extractor.fingerprint() == owl_dino.fingerprint()) == (extractor.precision == "float32")
    found, untaught = detector.detect(CAT, 0), FewShotDetector(extractor, device="cpu").detect(CAT, 0)
    assert untaught.labels[0] == "cat"
    base = found[~found.novel]
    assert base.labels == untaught.labels
    assert torch.equal(base.boxes, untaught.boxes)
    assert torch.equal(base.scores, untaught.scores)
    assert not (found.novel & (found.scores >= 0.5)).any()  # a cat is no coin


@pytest.mark.parametrize("size", [(1, 1), (2000, 200), (8000, 6000)])
def test_any_size_gives_boxes_within_the_picture(size, owl_dino):
    regions = owl_dino.extract(CAT.resize(size, Image.Resampling.NEAREST))
    assert ((regions.boxes >= 0) & (regions.boxes <= torch.tensor(size * 2))).all()
    assert owl_dino.describe(regions).isfinite().all()


def test_the_shipped_prior_is_for_these_weights_alone(owl_dino, monkeypatch):
    assert shipped_prior(owl_dino, 2440) is not None
    monkeypatch.setattr(owl_dino, "embed_names", lambda names: owl_dino.towers.embed(["other weights"]))
    assert shipped_prior(owl_dino, 2440) is None


def test_without_the_hub_a_folder_is_asked_for_and_works(owl_dino, monkeypatch):
    folders = {key: str(folder) for key, (folder, _, _) in owl_dino._weights.items()}

    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.snapshot_download", unreachable)
    with pytest.raises(InputError, match="pass its folder to --owlvit"):
        OwlDino().extract(CAT)
    assert FewShotDetector(OwlDino(["cat"], **folders)).detect(CAT).labels == ["cat"]
