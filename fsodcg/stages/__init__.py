"""The Lightning stages: pretraining, meta-training and meta-testing, and their data."""

from typing import TYPE_CHECKING

from fsodcg.lazy import exports

if TYPE_CHECKING:
    from fsodcg.stages.datamodule import FewShotDataModule
    from fsodcg.stages.pretraining import BasePretraining
    from fsodcg.stages.testing import MetaTesting
    from fsodcg.stages.training import MetaTraining

__all__ = ["BasePretraining", "FewShotDataModule", "MetaTesting", "MetaTraining"]
__getattr__ = exports(
    __name__,
    BasePretraining="pretraining",
    FewShotDataModule="datamodule",
    MetaTesting="testing",
    MetaTraining="training",
)
