"""Every file under configs/ goes through the real command line, on generated scenes."""

from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml

from fsodcg.tables import read_csv

CONFIGS = Path(__file__).parents[2] / "configs"
FILES = sorted(str(file.relative_to(CONFIGS)) for file in CONFIGS.rglob("*.yaml"))

TWO_STEPS = "--trainer.max_steps=2 --trainer.precision=32"
SMALL_NETWORK = " ".join(
    f"--model.{setting}"
    for setting in (
        "pretrained=false",
        "short_sides=[64]",
        "architecture.backbone=timm/test_resnet",
        "architecture.short_side=64",
        "architecture.channels=8",
        "architecture.head_width=16",
        "architecture.proposals=10",
        "architecture.sampled_regions=8",
    )
)


def read(file):
    return yaml.safe_load((CONFIGS / file).read_text(encoding="utf-8"))


def stacked(file):
    """An overlay, after the files that it is laid over."""
    if "class_path" in read(file).get("model", {}):
        return [file]
    path = Path(file)
    method = {"learners": "tfa_cg_meta"}.get(path.stem, path.stem if f"thesis/{path.name}" in FILES else "hda_cg")
    return [
        each for each in dict.fromkeys([f"thesis/{method}.yaml", f"{path.parent}/data.yaml", file]) if each in FILES
    ]


@pytest.mark.parametrize("file", FILES)
def test_it_runs(stage, tmp_path, file):
    files = stacked(file)
    model = read(files[0])["model"]
    if any(name in str(model) for name in ("MAML", "MetaSGD")) and not find_spec("learn2learn"):
        pytest.skip("run `make learn2learn`")
    run = f"{' '.join(files)} --data.generated=24 --data.workers=0 --data.shots=1 --data.seeds=1"
    if model["class_path"].endswith("BasePretraining"):
        assert stage(f"fit {run} {SMALL_NETWORK} {TWO_STEPS}", tmp_path) == 0
        assert (tmp_path / "pretrain/last.ckpt").is_file()
        return
    run += " --model.extractor=ColourBlobs --model.fit_base=true --model.curves=false"
    if model["class_path"].endswith("MetaTraining"):
        assert stage(f"fit {run} {TWO_STEPS} --model.held_out=2", tmp_path) == 0
        run += f" --ckpt_path={next(tmp_path.glob('*/last.ckpt'))}"
    if "TwoPhaseTFA" in str(model):
        run += " --model.method.shorten=250"
    assert stage(f"test {run}", tmp_path) == 0
    (row,) = read_csv(tmp_path / "results.csv")
    assert 0 <= row["AP"] <= 100
    if files[0].startswith("thesis/"):
        assert row["method"] == Path(files[0]).stem
