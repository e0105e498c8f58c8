"""The default extractor: OWL-ViT proposes boxes and knows names; DINOv2 says what is in and around each box."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.ops import nms

from fsodcg.data.splits import COCO_CLASSES
from fsodcg.errors import InputError
from fsodcg.extractors.arithmetic import Precision, choose_precision
from fsodcg.extractors.extractor import Block, Extractor
from fsodcg.extractors.pooling import pool, pooled_blocks
from fsodcg.extractors.weights import locate
from fsodcg.structures import Detections, Regions

if TYPE_CHECKING:
    from fsodcg.extractors.towers import Towers

# DINOv2's side, and whether to mirror. OWL-ViT loses 3 to 5 AP at other sides than the one it was trained at.
PRESETS = {"fast": (280, False), "default": (448, False), "accurate": (448, True)}

_CANDIDATES, _LOWEST = 600, 0.002
_GENERIC = (
    *("an object", "a thing", "a photo of an object", "an animal", "a vehicle", "a person"),
    *("background", "a hole", "a spot", "a plant", "food", "a building"),
)


class OwlDino(Extractor):
    """OWL-ViT's boxes, with DINOv2's features pooled on them.

    Args:
        classes: The base classes, by name; null for COCO's 80.
        owlvit: A model's name on the hub, or a folder.
        dinov2: A model's name on the hub, or a folder.
        preset: Sets `dinov2_side` and `mirror`, trading speed for accuracy.
        owlvit_side: Images are scaled to this square for OWL-ViT; a multiple of 32.
        dinov2_side: The same for DINOv2; a multiple of 14.
        mirror: Look at the mirrored image too, which gives twice the regions.
        revisions: The revision to insist on, by "owlvit" and "dinov2".
        precision: The arithmetic of the two networks; "auto" chooses by hardware.
    """

    threshold = 0.2

    def __init__(
        self,
        classes: Sequence[str] | None = None,
        owlvit: str = "google/owlvit-base-patch32",
        dinov2: str = "facebook/dinov2-small",
        preset: Literal["fast", "default", "accurate"] = "default",
        owlvit_side: int = 768,
        dinov2_side: int | None = None,
        mirror: bool | None = None,
        revisions: dict[str, str] | None = None,
        precision: Precision = "auto",
    ) -> None:
        if isinstance(classes, str):
            raise InputError(f"the base classes are one string; give a list of names, such as [{classes!r}]")
        self._classes = tuple(dict.fromkeys(COCO_CLASSES if classes is None else classes))
        self._sources = {"owlvit": owlvit, "dinov2": dinov2}
        if preset not in PRESETS:
            raise InputError(f"there is no preset {preset!r}; choose from {', '.join(PRESETS)}")
        self._looks: dict[str, Any] = {
            "owlvit_side": owlvit_side,
            "dinov2_side": dinov2_side or PRESETS[preset][0],
            "mirror": PRESETS[preset][1] if mirror is None else mirror,
        }
        self._revisions, self._precision = revisions or {}, precision

    @property
    def classes(self) -> Sequence[str]:
        return self._classes

    @property
    def precision(self) -> str:
        return choose_precision(self._precision, self.device)

    @cached_property
    def _weights(self) -> dict[str, tuple[Any, str, str]]:
        return {key: locate(name, self._revisions.get(key), f"--{key}") for key, name in self._sources.items()}

    @cached_property
    def towers(self) -> "Towers":
        from fsodcg.extractors.towers import Towers

        owlvit, dinov2 = (folder for folder, _, _ in self._weights.values())
        return Towers(owlvit, dinov2, self.precision, self.device, **self._looks)

    @cached_property
    def base_embeddings(self) -> Tensor:
        return self.embed_names(self._classes)

    @cached_property
    def generic_embeddings(self) -> Tensor:
        return self.towers.embed(list(_GENERIC))

    def to(self, device: torch.device | str) -> Extractor:
        if torch.device(device) != self.device:  # the best precision differs from device to device
            for loaded in ("towers", "base_embeddings", "generic_embeddings"):
                vars(self).pop(loaded, None)
        return super().to(device)

    def settings(self) -> dict[str, Any]:
        names = {key: name for key, (_, name, _) in self._weights.items()}
        return {"classes": list(self._classes), **names, **self._looks, "revisions": self.identity()["revisions"]}

    def identity(self) -> dict[str, Any]:
        revisions = {key: revision for key, (_, _, revision) in self._weights.items()}
        return {**self._looks, "revisions": revisions, "precision": self.precision}

    def extract(self, image: Image.Image) -> Regions:
        return self.extract_batch([image])[0]

    def extract_batch(self, images: Sequence[Image.Image]) -> list[Regions]:
        return self.regions([torch.from_numpy(np.array(image)) for image in images], [image.size for image in images])

    @torch.no_grad()
    def regions(self, pixels: Sequence[Tensor], sizes: Sequence[tuple[int, int]]) -> list[Regions]:
        """The regions of (height, width, 3) pictures, with boxes scaled to `sizes`."""
        # Half precision here, not in the cache, so that cached and fresh regions are the same.
        return [
            Regions(boxes * boxes.new_tensor(size * 2), features.half(), size, {"patches": patches.half()})
            for size, boxes, features, patches in zip(sizes, *self.towers(pixels), strict=True)
        ]

    def describe(self, regions: Regions, boxes: Tensor | None = None) -> Tensor:
        """A region's own features, then DINOv2's in the box, around it and in its middle."""
        own = super().describe(regions, boxes)
        boxes = regions.boxes if boxes is None else boxes
        return torch.cat(
            [own, pool(regions.maps["patches"].float(), boxes / boxes.new_tensor(regions.size * 2))], dim=1
        )

    def blocks(self, width: int) -> list[Block]:
        config = self.towers.owl.config
        token = 2 + config.projection_dim
        inside = token + config.vision_config.hidden_size
        return [Block(2, token, borrowed=True), Block(token, inside, borrowed=True), *pooled_blocks(inside, width)]

    def embed_names(self, names: Sequence[str]) -> Tensor:
        return self.towers.embed([f"a photo of a {name.replace('_', ' ')}" for name in names])

    def score_names(self, rows: Tensor, embeddings: Tensor) -> Tensor:
        return (rows[..., 2 : 2 + embeddings.shape[1]] @ embeddings.T + rows[..., :1]) * rows[..., 1:2].exp()

    def objectness(self, rows: Tensor) -> Tensor:
        return self.score_names(rows, self.generic_embeddings).logsumexp(-1)

    def find(self, regions: Regions) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes, scores and indices of the best pairs of a region and a base class. Those to drop score 0."""
        logits = self.score_names(regions.features.float(), self.base_embeddings)
        best, pairs = logits.flatten().topk(min(_CANDIDATES, logits.numel()))
        boxes, labels = regions.boxes[pairs // len(self._classes)], pairs % len(self._classes)
        kept = nms(boxes + (max(regions.size) + 1) * labels[:, None], best, 0.5)  # shifted, so that classes never meet
        scores = best.sigmoid() * torch.zeros_like(best).index_fill(0, kept, 1)
        return boxes, scores * (scores > _LOWEST), labels

    def detect(self, regions: Regions) -> Detections:
        found = Detections.of(*self.find(regions), self._classes, novel=False) if self._classes else Detections.empty()
        return found[found.scores > 0]
