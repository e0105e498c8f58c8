import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from skimage import data

from fsodcg import FewShotDetector, InputError
from fsodcg.extractors import ColourBlobs


def test_the_graph_finds_what_detect_draws(owl_dino, coins, tmp_path):
    photo, boxes = coins
    cat = Image.fromarray(data.chelsea())
    detector = FewShotDetector(owl_dino, device="cpu")
    detector.teach([(photo, boxes, "coin"), (cat, [[130, 80, 215, 150]], "eye")])
    detector.teach([(photo, boxes, ["small", "large"] * 2)], parent="coin")
    detector.teach([(cat, [[0, 0, 420, 300]], "tabby")])  # supersedes the base class "cat"
    detector.forget("eye")
    detector.export(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").unlink()
    names, seen = json.loads(session.get_modelmeta().custom_metadata_map["names"]), set()
    for image in (photo, cat.resize((2000, 1300)), Image.fromarray(data.astronaut()), Image.new("RGB", (1, 1))):
        found = detector.detect(image)
        found = found[~found.superseded]
        boxes, scores, labels = session.run(["boxes", "scores", "labels"], {"image": np.array(image)})
        assert len(boxes) == len(found)
        for box, score, label in zip(found.boxes.numpy(), found.scores, found.finest_labels(), strict=True):
            alike = (np.abs(boxes - box).max(1) < 0.002 * max(image.size)) & (np.abs(scores - float(score)) < 0.01)
            assert label in [names[index] for index in labels[alike]]
            seen.add(label)
    assert seen >= {"small", "large", "tabby", "person"}
    assert not seen & {"cat", "eye"}


def test_what_no_graph_can_hold_is_refused(tmp_path):
    with pytest.raises(InputError, match="only models of the default extractor"):
        FewShotDetector(ColourBlobs()).export(tmp_path / "model.onnx")
