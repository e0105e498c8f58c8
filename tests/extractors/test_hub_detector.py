import json
import subprocess
import sys

import pytest
import torch
from PIL import Image
from skimage import data

from fsodcg.boxes import iou
from fsodcg.errors import InputError
from fsodcg.extractors import HubDetector, detector_named
from fsodcg.extractors.registry import from_spec, spec_of
from fsodcg.extractors.weights import locate

PHOTO = Image.fromarray(data.chelsea()).crop((0, 40, 451, 240))


def assert_identical(extractor, folder):
    from transformers import AutoImageProcessor, AutoModelForObjectDetection

    processor, model = AutoImageProcessor.from_pretrained(folder), AutoModelForObjectDetection.from_pretrained(folder)
    with torch.no_grad():
        outputs = model(**processor(images=PHOTO, return_tensors="pt"))
    (own,) = processor.post_process_object_detection(outputs, 0.05, [(PHOTO.height, PHOTO.width)])
    regions = extractor.extract(PHOTO)
    found = extractor.detect(regions)
    assert len(found) and found.boxes.equal(own["boxes"]) and found.scores.equal(own["scores"])
    assert found.labels == [model.config.id2label[label] for label in own["labels"].tolist()]
    return regions, found


@pytest.fixture
def folder(tmp_path):
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    config = YolosConfig(
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        image_size=[32, 32],
        num_detection_tokens=5,
        id2label={0: "bolt", 1: "nut"},
    )
    YolosForObjectDetection(config).save_pretrained(tmp_path / "model")
    YolosImageProcessor(size={"shortest_edge": 32, "longest_edge": 96}).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_detr_gives_the_detections_of_transformers():
    try:
        folder, _, _ = locate("facebook/detr-resnet-50", None, "--base")
    except InputError:
        pytest.skip("facebook/detr-resnet-50 is not cached and cannot be downloaded")
    extractor = detector_named("facebook/detr-resnet-50")
    regions, found = assert_identical(extractor, folder)
    cat = found[found.scores > extractor.threshold]
    assert "cat" in cat.labels and iou(cat.boxes, regions.boxes).amax(1).min() > 0.95
    assert regions.features.shape == (100, 256) and "N/A" not in extractor.classes


def test_a_folder_gives_the_detections_of_transformers(folder):
    extractor = from_spec(spec_of(detector_named(str(folder))))
    regions, _ = assert_identical(extractor, folder)
    assert extractor.classes == ["bolt", "nut"] and regions.features.shape == (5, 8)


def test_edited_preprocessing_is_never_served_from_the_cache(folder):
    before = HubDetector(str(folder)).fingerprint()
    edit(folder / "preprocessor_config.json", do_normalize=False)
    assert HubDetector(str(folder)).fingerprint() != before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architectures": ["Dinov2Model"]}, "is no object detector"),
        ({"num_hidden_layers": 2}, "lacks weights"),
        ({"intermediate_size": 4}, "lacks weights"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "mine.Config"}}, "cannot load"),
    ],
)
def test_other_models_are_refused_and_their_code_is_not_run(folder, changes, message):
    (folder / "mine.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    edit(folder / "config.json", **changes)
    with pytest.raises(InputError, match=message):
        HubDetector(str(folder)).extract(PHOTO)
    assert not (folder / "ran").exists()


def test_naming_the_extractors_loads_neither_timm_nor_transformers():
    code = "import sys; from fsodcg.extractors import detector_named; print({'timm', 'transformers'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
