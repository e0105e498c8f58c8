"""Base pretraining, and its checkpoint as an extractor."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pytorch_lightning import Callback, Trainer, seed_everything
from pytorch_lightning.callbacks import ModelCheckpoint

from fsodcg.errors import InputError
from fsodcg.evaluation import score_detections
from fsodcg.extractors import FasterRCNN, OpenFasterRCNN, detector_named
from fsodcg.extractors.rcnn_network import Architecture
from fsodcg.extractors.registry import from_spec, spec_of
from fsodcg.stages.datamodule import FewShotDataModule
from fsodcg.stages.pretraining import BasePretraining

pytestmark = pytest.mark.filterwarnings("ignore::lightning_fabric.utilities.warnings.PossibleUserWarning")


def module(**changes):
    seed_everything(0, verbose=False)
    architecture = Architecture("timm/test_resnet", [8], 16, 64, [3.5], 96, 128, proposals=20, sampled_regions=16)
    settings = {"pretrained": False, "frozen_stride": 0, "optimizer": "adamw", "learning_rate": 5e-3, "warmup_steps": 5}
    return BasePretraining(architecture, **settings | changes)


def trainer(**changes):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
    return Trainer(**{"accelerator": "cpu", "enable_checkpointing": "callbacks" in changes} | quiet | changes)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    model, data = module(), FewShotDataModule(generated=48, batch_size=4)
    run = trainer(max_epochs=9, check_val_every_n_epoch=9)
    run.fit(model, data)
    file = tmp_path_factory.mktemp("run") / "last.ckpt"
    run.save_checkpoint(file)
    return file, data, {key: float(value) for key, value in run.callback_metrics.items()}


def test_it_learns_and_its_extractor_scores_the_same(trained):
    file, data, logged = trained
    extractor = detector_named(str(file))
    found = [extractor.detect(extractor.extract(sample.image)) for sample in data.test.samples]
    summary = score_detections(data.test.samples, found).summary(data.base_classes)
    assert extractor.classes == data.base_classes
    assert logged["bAP50"] > 30
    assert [summary["AP"], summary["AP50"]] == pytest.approx([logged["bAP"], logged["bAP50"]], abs=0.01)


def test_the_predictor_gives_torchvisions_detections(trained):
    file, data, _ = trained
    extractor, image = FasterRCNN(str(file)), data.test.samples[0].image.resize((256, 192))
    (own,) = extractor.network([extractor.network.pixels(image) / 255])
    found = extractor.detect(extractor.extract(image))
    assert found.labels and found.labels == [data.base_classes[label - 1] for label in own["labels"]]
    torch.testing.assert_close(found.boxes, 2 * own["boxes"], atol=1e-3, rtol=0)
    torch.testing.assert_close(found.scores, own["scores"])


def test_any_box_is_described_also_after_other_images(trained):
    file, data, _ = trained
    extractor = FasterRCNN(str(file))
    first, second = (extractor.extract(sample.image.resize((200, 150))) for sample in data.test.samples[:2])
    for regions in (second, first):
        torch.testing.assert_close(extractor.describe(regions, regions.boxes), regions.features, atol=1e-4, rtol=1e-4)
    assert extractor.describe(first, torch.zeros(0, 4)).shape == (0, 64)
    assert extractor.describe(first, torch.tensor([[5.0, 5, 5, 5], [-9, -9, 900, 900]])).isfinite().all()


@pytest.mark.parametrize("size", [(1, 1), (3000, 10), (10, 100)])
def test_odd_images_give_boxes_inside_them(trained, size):
    extractor = FasterRCNN(str(trained[0]))
    regions = extractor.extract(Image.new("RGB", size, "red"))
    boxes = torch.cat([regions.boxes, extractor.detect(regions).boxes])
    assert len(boxes) and (boxes >= 0).all() and (boxes <= torch.tensor(size * 2) + 1e-3).all()


def test_the_extractor_follows_its_weights_and_not_their_path(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    extractor = FasterRCNN(shutil.copy(trained[0], "copy.ckpt"))
    spec = json.loads(json.dumps(spec_of(extractor)))
    monkeypatch.chdir(trained[0].parent)
    assert from_spec(spec).fingerprint() == FasterRCNN("last.ckpt").fingerprint()

    content = torch.load(tmp_path / "copy.ckpt", weights_only=True)
    content["state_dict"]["network.rpn.head.cls_logits.bias"] += 1
    torch.save(content, tmp_path / "copy.ckpt")
    assert FasterRCNN(str(tmp_path / "copy.ckpt")).fingerprint() != extractor.fingerprint()
    with pytest.raises(InputError, match="not those that were taught on"):
        from_spec(spec)


def test_only_base_boxes_reach_the_network_and_they_follow_flips_and_scales():
    model, data, seen = module(short_sides=[64, 128]), FewShotDataModule(generated=12), []

    class Watch(Callback):
        def on_fit_start(self, *_):
            model.network.register_forward_pre_hook(lambda _, inputs: seen.extend(zip(*inputs, strict=True)))

    trainer(max_epochs=2, limit_val_batches=0, callbacks=[Watch()], enable_checkpointing=False).fit(model, data)

    kinds = set()
    for pixels, target in seen:
        side, picture = pixels.shape[1], (255 * pixels).round().permute(1, 2, 0).numpy()
        ((sample, flipped),) = (
            (sample, flipped)
            for sample in data.pool.samples
            for flipped in (False, True)
            if np.allclose(picture[:, :: -1 if flipped else 1], sample.image.resize((side, side), 2), atol=1)
        )
        base = sample.select([label not in data.novel_classes for label in sample.labels])
        boxes = base.boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [96, 0, 96, 0] if flipped else base.boxes
        np.testing.assert_allclose(target["boxes"], boxes * side / 96, atol=1e-4)
        assert tuple(data.base_classes[label - 1] for label in target["labels"]) == base.labels
        kinds |= {side, "flipped" if flipped else "plain", "cut" if base.labels != sample.labels else "whole"}
    assert kinds == {64, 128, "flipped", "plain", "cut", "whole"}


def test_resuming_continues_weights_optimizer_and_schedule(tmp_path):
    def fit(epochs, **options):
        model = module(optimizer="sgd", warmup_steps=2, milestones=[3])
        keep = ModelCheckpoint(tmp_path / str(epochs), "last")
        run = trainer(max_epochs=epochs, limit_train_batches=2, limit_val_batches=0, callbacks=[keep, Watch()])
        run.fit(model, FewShotDataModule(generated=12), **options)
        return run

    steps = []

    class Watch(Callback):
        def on_train_batch_start(self, run, model, *_):
            bias, (optimizer,) = model.network.rpn.head.cls_logits.bias, run.optimizers
            steps.append((run.global_step, optimizer.param_groups[0]["lr"], bool(optimizer.state), bias.tolist()))

    ended = fit(1).model.network.rpn.head.cls_logits.bias.tolist()
    fit(2, ckpt_path=tmp_path / "1" / "last.ckpt", weights_only=True)
    assert [step[:3] for step in steps] == [(0, 2.5e-3, False), (1, 5e-3, True), (2, 5e-3, True), (3, 5e-4, True)]
    assert steps[2][3] == ended


def test_resuming_on_other_classes_is_refused(trained):
    data = FewShotDataModule(generated=12)
    data.novel_classes = data.classes[1::3]
    with pytest.raises(InputError, match="the checkpoint has classes"):
        trainer(max_epochs=10).fit(module(), data, ckpt_path=trained[0])


needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize(
    ("device", "precision"), [("cpu", "bf16-mixed"), pytest.param("cuda", "16-mixed", marks=needs_gpu)]
)
def test_mixed_precision_trains(device, precision):
    run = trainer(accelerator=device, devices=1, precision=precision, max_epochs=1, limit_train_batches=2)
    run.fit(module(), FewShotDataModule(generated=12, batch_size=2))
    assert run.callback_metrics["loss"].isfinite() and run.callback_metrics["bAP"] >= 0


def test_two_processes_train_one_network_and_score_as_one(trained, tmp_path):
    subprocess.run([sys.executable, __file__, trained[0], tmp_path], check=True, timeout=300)
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    before = torch.load(trained[0])["state_dict"]
    assert all(value.equal(second["state"][key]) for key, value in first["state"].items())
    assert not any(value.equal(before[key]) for key, value in first["state"].items() if "roi_heads" in key)

    model, data = module(), FewShotDataModule(generated=14, batch_size=3)
    alone = trainer(max_epochs=0)
    alone.fit(model, data)
    model.load_state_dict(first["state"])
    (scores,) = alone.validate(model, data, verbose=False)
    assert first["bAP"] == second["bAP"] == pytest.approx(scores["bAP"], abs=0.01) and scores["bAP"] > 0


def train_on_two_processes(checkpoint, out):
    class Start(Callback):
        def on_fit_start(self, _, model):
            model.load_state_dict(torch.load(checkpoint)["state_dict"])

    model, data = (
        module(learning_rate=1e-4),
        FewShotDataModule(generated=14, batch_size=3),
    )  # 7 test images: 3 + 1, 3 + 0
    run = trainer(strategy="ddp", devices=2, max_epochs=1, callbacks=[Start()], enable_checkpointing=False)
    run.fit(model, data)
    torch.save({"state": model.state_dict(), "bAP": float(run.callback_metrics["bAP"])}, out / f"{run.global_rank}.pt")


if __name__ == "__main__":
    train_on_two_processes(*map(Path, sys.argv[1:]))


def test_the_open_extractor_adds_regions_and_keeps_the_base_detections(trained):
    file, data, _ = trained
    plain, opened, image = FasterRCNN(str(file)), OpenFasterRCNN(str(file)), data.test.samples[0].image
    few, many = plain.extract(image), opened.extract(image)
    assert len(many.boxes) == len(few.boxes) + 324
    assert opened.detect(many).to_list() == plain.detect(few).to_list() != []
    torch.testing.assert_close(opened.describe(many, many.boxes), opened.describe(many), atol=1e-4, rtol=0)
