"""TFA's checkpoint cannot be fetched in a test, so one is generated in its layout and run by Detectron2's rules."""

import math

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional
from torchvision.ops import nms, roi_align

from fsodcg.errors import InputError
from fsodcg.extractors import FasterRCNN

BLOCKS = {2: 2, 3: 1, 4: 3, 5: 1}


def generated_state(classes):
    random, state = torch.Generator().manual_seed(0), {}

    def layer(name, *shape, gain=1.0, norm=False):
        state[f"{name}.weight"] = gain * torch.randn(shape, generator=random) / math.prod(shape[1:]) ** 0.5
        for part in ("norm.bias", "norm.running_mean") if norm else ("bias",):
            state[f"{name}.{part}"] = 0.1 * torch.randn(shape[0], generator=random)
        for part in ("norm.weight", "norm.running_var") if norm else ():
            state[f"{name}.{part}"] = 0.5 + torch.rand(shape[0], generator=random)

    layer("backbone.bottom_up.stem.conv1", 4, 3, 7, 7, gain=0.02, norm=True)
    width = 4
    for stage, blocks in BLOCKS.items():
        for block in range(blocks):
            name = f"backbone.bottom_up.res{stage}.{block}"
            if not block:
                layer(f"{name}.shortcut", 4 * stage, width, 1, 1, norm=True)
            layer(f"{name}.conv1", 4, width, 1, 1, norm=True)
            layer(f"{name}.conv2", 4, 4, 3, 3, norm=True)
            layer(f"{name}.conv3", width := 4 * stage, 4, 1, 1, norm=True)
        layer(f"backbone.fpn_lateral{stage}", 6, width, 1, 1)
        layer(f"backbone.fpn_output{stage}", 6, 6, 3, 3)
    layer("proposal_generator.rpn_head.conv", 6, 6, 3, 3)
    layer("proposal_generator.rpn_head.objectness_logits", 3, 6, 1, 1)
    layer("proposal_generator.rpn_head.anchor_deltas", 12, 6, 1, 1, gain=0.1)
    state["proposal_generator.anchor_generator.cell_anchors.0"] = torch.zeros(3, 4)
    layer("roi_heads.box_head.fc1", 16, 6 * 49)
    layer("roi_heads.box_head.fc2", 16, 16)
    layer("roi_heads.box_predictor.cls_score", classes + 1, 16)
    layer("roi_heads.box_predictor.bbox_pred", 4 * classes, 16)
    return state


class Reference:
    """Detectron2's forward pass on its own keys. It shares no code with the library."""

    def __init__(self, state, image):
        self.state = state
        scale = min(800 / min(image.size), 1333 / max(image.size))
        self.size = [int(side * scale + 0.5) for side in image.size]
        self.back = torch.tensor(image.size * 2) / torch.tensor(self.size * 2)
        bgr = np.asarray(image.resize(self.size, Image.Resampling.BILINEAR))[:, :, ::-1] - [103.53, 116.28, 123.675]
        x = torch.tensor(bgr, dtype=torch.float32).permute(2, 0, 1)[None]
        x = functional.pad(x, (0, -self.size[0] % 32, 0, -self.size[1] % 32))
        x = functional.max_pool2d(self.conv("backbone.bottom_up.stem.conv1", x, 2).relu(), 3, 2, 1)
        laterals = {}
        for stage, blocks in BLOCKS.items():
            for block in range(blocks):
                name, stride = f"backbone.bottom_up.res{stage}.{block}", 2 if stage > 2 and not block else 1
                y = self.conv(f"{name}.conv2", self.conv(f"{name}.conv1", x, stride).relu()).relu()
                x = (self.conv(f"{name}.conv3", y) + (x if block else self.conv(f"{name}.shortcut", x, stride))).relu()
            laterals[stage] = self.conv(f"backbone.fpn_lateral{stage}", x)
        for stage in (4, 3, 2):
            laterals[stage] += functional.interpolate(laterals[stage + 1], scale_factor=2.0)
        self.levels = {stage: self.conv(f"backbone.fpn_output{stage}", x) for stage, x in laterals.items()}
        self.levels[6] = self.levels[5][:, :, ::2, ::2]

    def conv(self, name, x, stride=1):
        weight = self.state[f"{name}.weight"]
        x = functional.conv2d(x, weight, self.state.get(f"{name}.bias"), stride, weight.shape[-1] // 2)
        if f"{name}.norm.weight" not in self.state:
            return x
        parts = (self.state[f"{name}.norm.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *parts, eps=1e-5)

    def linear(self, name, x):
        return x @ self.state[f"roi_heads.{name}.weight"].T + self.state[f"roi_heads.{name}.bias"]

    def decode(self, boxes, deltas):
        size = boxes[:, 2:] - boxes[:, :2]
        centre, half = boxes[:, :2] + size * (0.5 + deltas[:, :2]), size * deltas[:, 2:].exp() / 2
        return torch.cat([centre - half, centre + half], 1).clamp(torch.zeros(4), torch.tensor(self.size * 2).float())

    def proposals(self):
        found = []
        for level, x in self.levels.items():
            x = self.conv("proposal_generator.rpn_head.conv", x).relu()
            logits = self.conv("proposal_generator.rpn_head.objectness_logits", x)[0]
            deltas = self.conv("proposal_generator.rpn_head.anchor_deltas", x)[0].unflatten(0, (3, 4))
            scores, best = logits.flatten().topk(min(1000, logits.numel()))
            kind, row, column = torch.unravel_index(best, logits.shape)
            aspect = torch.tensor([0.5, 1.0, 2.0])[kind]
            width = ({2: 32, 3: 64, 4: 128, 5: 256, 6: 512}[level] ** 2 / aspect).sqrt()
            centre, half = torch.stack([column, row], 1) * 2**level, torch.stack([width, aspect * width], 1) / 2
            boxes = self.decode(torch.cat([centre - half, centre + half], 1), deltas[kind, :, row, column])
            solid = (boxes[:, 2:] > boxes[:, :2]).all(1)
            found += [(scores[solid][kept], boxes[solid][kept]) for kept in [nms(boxes[solid], scores[solid], 0.7)]]
        scores, boxes = (torch.cat(part) for part in zip(*found, strict=True))
        return boxes[scores.argsort(descending=True)[:1000]]

    def features(self, boxes):
        pooled = []
        for box in boxes:
            level = min(max(math.floor(4 + math.log2((box[2:] - box[:2]).prod().sqrt() / 224 + 1e-8)), 2), 5)
            pooled.append(roi_align(self.levels[level], [box[None]], 7, 2**-level, sampling_ratio=0, aligned=True))
        return self.linear("box_head.fc2", self.linear("box_head.fc1", torch.cat(pooled).flatten(1)).relu()).relu()

    def detections(self, proposals):
        features, found = self.features(proposals), []
        scores = self.linear("box_predictor.cls_score", features).softmax(1)[:, :-1]
        deltas = self.linear("box_predictor.bbox_pred", features).unflatten(1, (-1, 4)) / torch.tensor([10, 10, 5, 5])
        for label, score in enumerate(scores.T):
            boxes, score = self.decode(proposals, deltas[:, label])[score > 0.05], score[score > 0.05]
            found += [(float(score[row]), label, boxes[row] * self.back) for row in nms(boxes, score, 0.5)]
        return sorted(found, key=lambda item: -item[0])[:100]


def saved(folder, state):
    torch.save({"model": state, "iteration": 109_999}, folder / "model_final.pth", _use_new_zipfile_serialization=False)
    return str(folder / "model_final.pth")


def test_the_import_equals_an_independent_forward_pass(tmp_path):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (83, 301, 3), dtype=np.uint8))
    state, names = generated_state(3), ["a", "b", "c"]
    reference, extractor = Reference(state, image), FasterRCNN(saved(tmp_path, state), names)
    regions, proposals = extractor.extract(image), reference.proposals()

    # Scores that differ only by rounding may swap places.
    apart = torch.cdist(proposals * reference.back, regions.boxes, p=math.inf)
    assert apart.shape == (1000, 1000) and (apart.amin(1) < 0.01).sum() >= 995

    on_each_level = torch.tensor([[9, 5, 60, 70], [30, 20, 190, 170], [200, 0, 520, 300], [10, 10, 1300, 360.0]])
    described = extractor.describe(regions, on_each_level * reference.back)
    assert described.std(0).max() > 0.01
    torch.testing.assert_close(described, reference.features(on_each_level), atol=1e-4, rtol=1e-4)

    found, expected = extractor.detect(regions), reference.detections(proposals)
    assert len(found) == len(expected) == 100
    for score, label, box in expected:
        same = found.named([names[label]]) & ((found.boxes - box).abs().amax(1) < 0.01)
        assert found.scores[same].tolist() == [pytest.approx(score, abs=1e-4)]


def test_sixty_classes_are_cocos_base_classes_in_the_order_of_their_ids(tmp_path):
    classes = FasterRCNN(saved(tmp_path, generated_state(60))).classes
    assert (len(classes), *classes[:3], classes[-1]) == (60, "truck", "traffic light", "fire hydrant", "toothbrush")


@pytest.mark.parametrize("names", [None, ["a", "b"], ["a", "b", "a"]])
def test_other_counts_need_their_names(tmp_path, names):
    with pytest.raises(InputError, match="has 3 classes; give as many different names"):
        FasterRCNN(saved(tmp_path, generated_state(3)), names)


def test_a_fine_tuned_cosine_head_is_refused(tmp_path):
    state = generated_state(80)
    del state["roi_heads.box_predictor.cls_score.bias"]
    with pytest.raises(InputError, match=r"without .*cls_score\.bias"):
        FasterRCNN(saved(tmp_path, state))
