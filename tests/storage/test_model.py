import json
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from fsodcg import FewShotDetector, InputError
from fsodcg.extractors import ColourBlobs
from fsodcg.storage.header import read_header


class OwnExtractor(ColourBlobs):
    pass


@pytest.fixture
def saved(scene_files, tmp_path):
    detector = FewShotDetector(ColourBlobs(["blue"]))
    detector.teach(scene_files / "shots.json")
    detector.save(tmp_path / "model.safetensors")
    return detector, tmp_path / "model.safetensors"


def rewrite(path, **changes):
    header = json.dumps({**read_header(path), **changes})
    save_file({key: tensor.clone() for key, tensor in load_file(path).items()}, path, {"fsodcg": header})


def test_a_loaded_model_detects_the_same(saved, scenes):
    detector, path = saved
    loaded = FewShotDetector.load(path)
    assert loaded.info() == detector.info()
    assert loaded.base_classes == ["blue"]
    for sample in scenes[1].samples:
        assert loaded.detect(sample.image, 0).to_list() == detector.detect(sample.image, 0).to_list()


@pytest.mark.parametrize("length", [0, 5, 100, -1])
def test_a_cut_file_is_called_cut(saved, length):
    _, path = saved
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="cut short"):
        FewShotDetector.load(path)


def test_a_flipped_bit_is_noticed(saved):
    _, path = saved
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        FewShotDetector.load(path)


@pytest.mark.parametrize("write", [torch.save, save_file, lambda _, path: path.write_text("some other file")])
def test_a_foreign_file_is_called_foreign(write, tmp_path):
    write({"weight": torch.ones(3)}, tmp_path / "other")
    with pytest.raises(InputError, match="not an fsodcg model"):
        FewShotDetector.load(tmp_path / "other")


def test_a_newer_file_is_called_newer(saved):
    rewrite(saved[1], format_version=99)
    with pytest.raises(InputError, match="newer"):
        FewShotDetector.load(saved[1])


def test_a_file_alone_imports_nothing(saved):
    rewrite(saved[1], extractor={"name": "this.s", "settings": {}})
    with pytest.raises(InputError, match="--extractor"):
        FewShotDetector.load(saved[1])
    assert "this" not in sys.modules


def test_an_own_extractor_must_be_named(scene_files, tmp_path):
    detector = FewShotDetector(OwnExtractor())
    detector.teach(scene_files / "shots.json")
    detector.save(tmp_path / "own")
    with pytest.raises(InputError, match="OwnExtractor"):
        FewShotDetector.load(tmp_path / "own")
    assert FewShotDetector.load(tmp_path / "own", extractor=OwnExtractor()).novel_classes == detector.novel_classes
    with pytest.raises(InputError, match="was taught on"):
        FewShotDetector.load(tmp_path / "own", extractor=ColourBlobs())


def test_a_full_disk_keeps_the_earlier_model(saved, monkeypatch):
    detector, path = saved
    before = path.read_bytes()

    def half_write(file, content):
        with file.open("wb") as stream:
            stream.write(content[:100])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(type(path), "write_bytes", half_write)
    with pytest.raises(OSError, match="No space"):
        detector.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
