"""OWL-ViT and DINOv2 as one module, from pixels to region features."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModel, AutoTokenizer, OwlViTForObjectDetection
from transformers.utils import logging
from transformers.utils.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD, OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from fsodcg.boxes import from_centres


class Towers(nn.Module):
    def __init__(self, owlvit: Path, dinov2: Path, owlvit_side: int, dinov2_side: int, precision: str) -> None:
        super().__init__()
        logging.disable_progress_bar()
        self.tokenizer = AutoTokenizer.from_pretrained(owlvit)
        self.owl = OwlViTForObjectDetection.from_pretrained(owlvit)
        self.dino = AutoModel.from_pretrained(dinov2)
        self.sides, self.dtype = (owlvit_side, dinov2_side), getattr(torch, precision)
        self.owl.owlvit.vision_model.to(self.dtype)
        self.dino.to(self.dtype)
        self.eval().requires_grad_(False)

    def _scaled(self, pixels: Sequence[Tensor], side: int, mean: list[float], std: list[float]) -> Tensor:
        batch = torch.cat(
            [
                functional.interpolate(p[None].permute(0, 3, 1, 2), (side, side), mode="bicubic", antialias=True)
                for p in pixels
            ]
        ).to(self.owl.device)
        shift, scale = (255 * torch.tensor(v, device=batch.device)[:, None, None] for v in (mean, std))
        return ((batch - shift) / scale).to(self.dtype)

    def forward(self, pixels: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        vision = self.owl.owlvit.vision_model
        hidden = vision(self._scaled(pixels, self.sides[0], OPENAI_CLIP_MEAN, OPENAI_CLIP_STD), True)[0]
        hidden = vision.post_layernorm(hidden).float()
        tokens = self.owl.layer_norm(hidden[:, 1:] * hidden[:, :1])
        cells = self.sides[0] // 32
        boxes = (self.owl.box_head(tokens) + self.owl.compute_box_bias(cells, cells).to(tokens)).sigmoid()
        head = self.owl.class_head
        parts = [head.logit_shift(tokens), (functional.elu(head.logit_scale(tokens)) + 1).log()]
        parts += [functional.normalize(head.dense0(tokens), dim=2), functional.normalize(tokens, dim=2)]
        patches = self.dino(self._scaled(pixels, self.sides[1], IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))[0]
        patches = patches[:, 1:].unflatten(1, (self.sides[1] // 14, -1))
        return from_centres(boxes[..., :2], boxes[..., 2:]).clamp(0, 1), torch.cat(parts, dim=2), patches

    def embed(self, texts: list[str]) -> Tensor:
        model = self.owl.owlvit
        if not texts:
            return torch.zeros(0, model.projection_dim, device=model.device)
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=16, return_tensors="pt")
        pooled = model.text_model(**tokens.to(model.device)).pooler_output
        return functional.normalize(model.text_projection(pooled), dim=1)
