"""What meta-training and meta-testing share: a frozen extractor, its cache, and the data module."""

from pytorch_lightning import LightningModule

from fsodcg.bank.cache import RegionCache
from fsodcg.errors import InputError
from fsodcg.extractors import Extractor, OwlDino
from fsodcg.extractors.fitted_base import FittedBase
from fsodcg.methods.base_head import fit_base_predictor
from fsodcg.stages.datamodule import FewShotDataModule
from fsodcg.stages.sharding import shared_map
from fsodcg.trials import Bench


class FrozenStage(LightningModule):
    def __init__(self, name: str, extractor: Extractor | None, fit_base: bool, cache: bool) -> None:
        super().__init__()
        self.name, self.extractor, self.fit_base = name, extractor, fit_base
        self.cache = RegionCache() if cache else None

    @property
    def data(self) -> FewShotDataModule:
        data = getattr(self.trainer, "datamodule", None)
        if not isinstance(data, FewShotDataModule):
            raise InputError("this stage needs its data; pass datamodule=FewShotDataModule(...) to the trainer")
        return data

    def make_bench(self) -> Bench:
        """The extractor on this process's device, with a fitted base detector if it needs one."""
        self.extractor = extractor = (self.extractor or OwlDino()).to(self.trainer.strategy.root_device)
        if self.fit_base and extractor.predictor is None:
            base = fit_base_predictor(extractor, self.data.base_pool, self.data.base_classes, self.cache, shared_map)
            extractor = FittedBase(extractor, base)
        return Bench(extractor, self.cache, shared_map)
