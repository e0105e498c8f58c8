from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the real data is not in ../shared")
    return folder


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Give each test an empty region cache, and leave downloaded weights where they are."""
    from huggingface_hub.constants import HF_HOME

    monkeypatch.setenv("HF_HOME", HF_HOME)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def scenes():
    """Generated scenes of six classes: a pool and a test set."""
    from fsodcg.data.synthetic import generate_scenes

    return generate_scenes(36, seed=0), generate_scenes(12, seed=1)


@pytest.fixture(scope="session")
def scene_files(scenes, tmp_path_factory):
    """The same on disk: `shots.json` with three boxes a class, and `test.json`."""
    from fsodcg.data import sample_shots, write_coco

    folder = tmp_path_factory.mktemp("scenes")
    write_coco(sample_shots(scenes[0], 3, 0), folder / "shots.json")
    write_coco(scenes[1], folder / "test.json")
    return folder


@pytest.fixture(scope="session")
def owl_dino():
    """The real networks, in float32."""
    from fsodcg.extractors import OwlDino

    return OwlDino(precision="float32")


@pytest.fixture(scope="session")
def coins():
    """A photo of 24 coins, and model-labelled boxes on four of them: small, large, small, large."""
    from PIL import Image
    from skimage import data

    boxes = [[22, 33, 67, 74], [305, 15, 365, 72], [134, 109, 174, 146], [245, 95, 296, 144]]
    return Image.fromarray(data.coins()).convert("RGB"), boxes
