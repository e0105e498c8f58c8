import zipfile
from pathlib import Path

import pytest
import torch

from fsodcg.errors import InputError
from fsodcg.extractors import FasterRCNN
from fsodcg.extractors.checkpoints import FORMAT, KEY, Checkpoint

STATE = {"weight": torch.arange(4000.0)}


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "weights.pth"


@pytest.mark.parametrize("zipped", [True, False])
def test_opening_runs_no_code(file, tmp_path, zipped):
    torch.save({"model": STATE, "extra": Trap(tmp_path / "ran")}, file, _use_new_zipfile_serialization=zipped)
    with pytest.raises(InputError, match="could run code"):
        Checkpoint.open(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("length", [0, 3, 100, 9000])
def test_a_cut_file_is_called_so(file, zipped, length):
    torch.save(STATE, file, _use_new_zipfile_serialization=zipped)
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(InputError, match="cut short"):
        Checkpoint.open(file)


def test_missing_and_foreign_files_are_called_so(file):
    with pytest.raises(InputError, match="cannot read"):
        Checkpoint.open(file)
    file.write_text("<html>not found</html>")
    with pytest.raises(InputError, match="is no PyTorch checkpoint"):
        Checkpoint.open(file)
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("notes.txt", "hello")
    with pytest.raises(InputError, match="is an archive"):
        Checkpoint.open(file)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ([1, 2], "holds no detector's weights"),
        (STATE, "is no Faster R-CNN"),
        ({KEY: {"format": FORMAT + 1}}, "newer fsodcg"),
        ({KEY: {"format": FORMAT, "architecture": {"depth": 3}}}, "describes its network wrongly"),
    ],
)
def test_other_checkpoints_are_no_faster_rcnn(file, content, message):
    torch.save(content, file)
    with pytest.raises(InputError, match=message):
        FasterRCNN(str(file))


@pytest.mark.parametrize("content", [STATE, {"model": STATE, "epoch": 3}, {"module.weight": STATE["weight"]}])
def test_weights_are_found_where_training_scripts_put_them(file, content):
    torch.save(content, file)
    assert list(Checkpoint.open(file).state) == ["weight"]
