"""`fsodcg fit`, `validate` and `test`: LightningCLI."""

import json
import logging
import warnings
from pathlib import Path
from typing import Any

from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import RichProgressBar
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.loggers import CSVLogger

from fsodcg.extractors.checkpoints import Checkpoint
from fsodcg.meta.saving import description
from fsodcg.stages import FewShotDataModule
from fsodcg.stages.checkpointing import KeepCheckpoints, SafeCheckpointIO


class StageCLI(LightningCLI):
    @staticmethod
    def subcommands() -> dict[str, set[str]]:
        return {name: skipped for name, skipped in LightningCLI.subcommands().items() if name != "predict"}

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        parser.set_defaults(
            {
                "trainer.default_root_dir": "lightning_logs",
                "trainer.inference_mode": False,
                "trainer.num_sanity_val_steps": 0,
            }
        )

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        """`test` needs no configuration: a checkpoint gives the name and data that the command line leaves out."""
        if args[0] != "test":
            return super().parse_arguments(parser, args)
        first = ["test", "--model=fsodcg.stages.MetaTesting"]
        super().parse_arguments(parser, [*first, *args[1:]])
        given = self.config.test
        if given.ckpt_path:
            saved = description(Checkpoint.open(given.ckpt_path).content, given.ckpt_path)
            data = saved.get("data", {})
            if given.data.pool or given.data.generated:  # other data has its own images, classes and shots
                data = {key: data[key] for key in ("shots", "seeds") if key in data}
            name = Path(str(saved.get("run", "meta"))).name.lstrip(".")  # it becomes a folder
            model = {"class_path": "fsodcg.stages.MetaTesting", "init_args": {"name": name}}
            super().parse_arguments(
                parser, ["test", f"--config={json.dumps({'model': model, 'data': data})}", *args[1:]]
            )
        return None

    def _parse_ckpt_path(self) -> None:
        """Lightning would import a class that the checkpoint names, and let its settings beat the command line's."""

    def instantiate_trainer(self, **kwargs: Any) -> Trainer:
        given = self._get(self.config_init, "trainer")
        plugins = given["plugins"] or []
        added = {"plugins": [*(plugins if isinstance(plugins, list) else [plugins]), SafeCheckpointIO()]}
        if given["logger"] in (None, True):
            added["logger"] = [CSVLogger(given["default_root_dir"], getattr(self.model, "name", "run"))]
        wanted = {
            "enable_checkpointing": KeepCheckpoints(),
            "enable_progress_bar": RichProgressBar(console_kwargs={"stderr": True}),
        }
        self.trainer_defaults["callbacks"] = [callback for key, callback in wanted.items() if given[key] is not False]
        return super().instantiate_trainer(**added, **kwargs)


def run(arguments: list[str]) -> int:
    logging.getLogger("pytorch_lightning.utilities.rank_zero").addFilter(
        lambda record: "Tip:" not in record.getMessage()
    )
    for noise in ("LightningCLI's args parameter", ".*does not have many workers", ".*LeafSpec"):
        warnings.filterwarnings("ignore", noise)
    StageCLI(
        datamodule_class=FewShotDataModule,
        args=arguments,
        seed_everything_default=0,
        auto_configure_optimizers=False,
        load_from_checkpoint_support=False,
        parser_kwargs={"prog": "fsodcg"},
        save_config_kwargs={"overwrite": True},
    )
    return 0
