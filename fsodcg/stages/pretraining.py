"""The first stage: a Faster R-CNN learns the base classes."""

import math
import random
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Literal

import torch
from PIL import Image, ImageOps
from pytorch_lightning import LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from torch import Tensor

from fsodcg.boxes import sizes
from fsodcg.data import Sample
from fsodcg.errors import InputError
from fsodcg.evaluation import score_detections
from fsodcg.extractors.backbones import body_named
from fsodcg.extractors.checkpoints import FORMAT, KEY
from fsodcg.extractors.rcnn_network import Architecture, Network, rescaled
from fsodcg.stages.sharding import gathered
from fsodcg.structures import Detections

Batch = list[tuple[Sample, Image.Image]]


class BasePretraining(LightningModule):
    """Trains a Faster R-CNN on the data module's base classes. `FasterRCNN` turns its checkpoint into an extractor.

    Args:
        architecture: The shape of the network; by default TFA's ResNet-101.
        pretrained: Start the backbone from ImageNet weights, and keep its batch norms as they are.
        frozen_stride: The backbone's stages up to this stride are not trained; 0 trains them all.
        short_sides: Each training image is resized to one of these; by default to the architecture's.
        flip: Mirror half of the training images.
        optimizer: SGD with momentum 0.9, or AdamW.
        learning_rate: The rate after the warm-up.
        weight_decay: The optimizer's weight decay.
        warmup_steps: The rate rises linearly over these steps.
        milestones: The rate falls tenfold at each of these steps. With none, it follows a cosine down to 0.
        name: The run's folder under the trainer's `default_root_dir`.
    """

    def __init__(
        self,
        architecture: Architecture = Architecture(),  # noqa: B008  (never changed; the parser reads defaults from it)
        pretrained: bool = True,
        frozen_stride: int = 4,
        short_sides: Sequence[int] = (),
        flip: bool = True,
        optimizer: Literal["sgd", "adamw"] = "sgd",
        learning_rate: float = 0.02,
        weight_decay: float = 1e-4,
        warmup_steps: int = 1000,
        milestones: Sequence[int] = (),
        name: str = "pretrain",
    ) -> None:
        super().__init__()
        self.architecture, self.pretrained, self.frozen_stride = architecture, pretrained, frozen_stride
        self.short_sides, self.flip = short_sides or [architecture.short_side], flip
        self.optimizer, self.learning_rate, self.weight_decay = optimizer, learning_rate, weight_decay
        self.warmup_steps, self.milestones = warmup_steps, milestones
        self.name = name
        self.classes: list[str] = []
        self._validated: list[tuple[Sample, Detections]] = []

    def setup(self, stage: str) -> None:
        """Build the network, now that the data says how many classes there are."""
        if self.classes:
            return
        classes = list(self.trainer.datamodule.base_classes)  # type: ignore[attr-defined]
        if not classes:
            raise InputError("every class is novel, so there is nothing to pretrain on; name fewer in data.novel")
        body = body_named(self.architecture.backbone, self.pretrained)
        self.classes, self.network = classes, Network(body, self.architecture, len(classes))
        self.network.backbone.freeze(self.frozen_stride, statistics=self.pretrained)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        # Ranks share one seed, and a resumed run starts it anew; so draw from the step and the rank too.
        chance = random.Random(f"{torch.initial_seed()} {self.global_step} {batch_idx} {self.global_rank}")
        images, targets = zip(*(self._augmented(sample, image, chance) for sample, image in batch), strict=True)
        losses = self.network(images, targets)
        loss = torch.stack([*losses.values()]).sum()
        self.log_dict(losses, batch_size=len(batch))
        self.log("loss", loss, prog_bar=True, batch_size=len(batch))
        return loss

    def _augmented(self, sample: Sample, image: Image.Image, chance: random.Random) -> tuple[Tensor, dict[str, Tensor]]:
        sample = sample.select(~sample.crowd)
        boxes = torch.tensor(sample.boxes, dtype=torch.float32)
        labels = torch.tensor([self.classes.index(label) + 1 for label in sample.labels], dtype=torch.long)
        if self.flip and chance.random() < 0.5:
            image = ImageOps.mirror(image)
            boxes[:, [0, 2]] = image.width - boxes[:, [2, 0]]
        pixels = self.network.pixels(image, chance.choice(self.short_sides)).to(self.device)
        boxes = rescaled(boxes, image.size, pixels.shape[:0:-1])
        solid = (sizes(boxes) > 0).all(1)  # torchvision stops at a box with no area
        return pixels / 255, {"boxes": boxes[solid].to(self.device), "labels": labels[solid].to(self.device)}

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        # One image at a time and in float32, as the extractor will run, so that both give the same bAP.
        for sample, image in batch:
            pixels = self.network.pixels(image).to(self.device)
            with torch.autocast(self.device.type, enabled=False):
                (found,) = self.network([pixels / 255])
            boxes = rescaled(found["boxes"], pixels.shape[:0:-1], image.size)
            detections = Detections.of(boxes, found["scores"], found["labels"] - 1, self.classes, novel=False)
            self._validated.append((sample, detections))

    def on_validation_epoch_end(self) -> None:
        pairs, self._validated = gathered(self._validated), []
        summary = score_detections([pair[0] for pair in pairs], [pair[1] for pair in pairs]).summary(self.classes)
        # Every rank has the same figures; syncing only spares the user Lightning's warning.
        self.log_dict({f"b{key}": summary[key] for key in ("AP", "AP50", "AP75")}, prog_bar=True, sync_dist=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        settings: dict[str, Any] = {"lr": self.learning_rate, "weight_decay": self.weight_decay}
        optimizer = (
            torch.optim.SGD(parameters, momentum=0.9, **settings)
            if self.optimizer == "sgd"
            else torch.optim.AdamW(parameters, **settings)
        )
        steps = max(1, self.trainer.estimated_stepping_batches)

        def factor(step: int) -> float:
            warmup = min(1, (step + 1) / max(1, self.warmup_steps))
            if self.milestones:
                return warmup * 0.1 ** sum(step >= milestone for milestone in self.milestones)
            return warmup * (1 + math.cos(math.pi * step / steps)) / 2

        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, factor)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        # Not among the hyperparameters, which LightningCLI would lay over the command line on resuming.
        checkpoint[KEY] = self._description()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        saved = checkpoint.get(KEY, {})
        for key, value in self._description().items():
            if saved.get(key) != value:
                raise InputError(
                    f"the checkpoint has {key} {saved.get(key)}, and this run {value}; use its own configuration"
                )

    def _description(self) -> dict[str, Any]:
        return {"format": FORMAT, "architecture": asdict(self.architecture), "classes": self.classes}
