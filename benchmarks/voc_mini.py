"""voc-mini with its small Faster R-CNN, as configs/voc_mini/data.yaml gives them."""

from pathlib import Path

import yaml

from fsodcg.bank.cache import RegionCache
from fsodcg.extractors import FasterRCNN
from fsodcg.stages import FewShotDataModule
from fsodcg.stages.sharding import shared_map
from fsodcg.trials import Bench

CONFIGS = Path(__file__).parents[1] / "configs"


def voc_mini(device):
    config = yaml.safe_load((CONFIGS / "voc_mini" / "data.yaml").read_text())
    extractor = FasterRCNN(**config["model"]["init_args"]["extractor"]["init_args"]).to(device)
    return FewShotDataModule(**config["data"]), Bench(extractor, RegionCache(), shared_map)
