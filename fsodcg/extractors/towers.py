"""OWL-ViT and DINOv2 as one module, from pixels to region features. Shapes: B images, R regions."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AttentionInterface, AutoTokenizer, Dinov2Model, OwlViTForObjectDetection
from transformers.utils import constants, logging

from fsodcg.boxes import from_centres
from fsodcg.extractors import arithmetic

AttentionInterface.register("fsodcg_by_head", arithmetic.attend_by_head)


class Towers(nn.Module):
    """Only the two vision transformers run in `precision`; boxes, heads and text stay in float32."""

    def __init__(
        self,
        owlvit: Path,
        dinov2: Path,
        precision: str,
        device: torch.device,
        owlvit_side: int,
        dinov2_side: int,
        mirror: bool,
    ) -> None:
        super().__init__()
        logging.disable_progress_bar()
        self.tokenizer = AutoTokenizer.from_pretrained(owlvit)
        self.owl: Any = OwlViTForObjectDetection.from_pretrained(owlvit, dtype=torch.float32)
        self.dino: Any = Dinov2Model.from_pretrained(dinov2, dtype=torch.float32)
        self.owlvit_side, self.dinov2_side, self.mirror, self.device = owlvit_side, dinov2_side, mirror, device
        vision: Any = self.owl.owlvit.vision_model
        cells = owlvit_side // vision.config.patch_size
        self.box_bias = nn.Buffer(self.owl.compute_box_bias(cells, cells))
        self.eval().requires_grad_(False).to(device)

        if vision.config.hidden_act == "quick_gelu":
            for layer in vision.encoder.layers:
                layer.mlp.activation_fn = _QuickGelu()
        for tower in (vision, self.dino):
            arithmetic.convert(tower, precision, device)
            if precision == "bfloat16" and device.type == "cpu":
                tower.config._attn_implementation = "fsodcg_by_head"

    def forward(self, images: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
        """From (height, width, 3) pictures of 0 to 255, of any size, to:

        - boxes, (B, R, 4), as shares of the picture;
        - features, (B, R, E): the text logit's shift and log scale, the class embedding, and the token;
        - DINOv2's patches, (B, rows, columns, width).
        """
        large = torch.cat([_resized(image[None].permute(0, 3, 1, 2), self.owlvit_side) for image in images])
        boxes, features, patches = self._look(large)
        if self.mirror:
            flipped, more, seen = self._look(large.flip(3))
            left, top, right, bottom = flipped.unbind(2)
            boxes = torch.cat([boxes, torch.stack([1 - right, top, 1 - left, bottom], dim=2)], dim=1)
            features, patches = torch.cat([features, more], dim=1), (patches + seen.flip(2)) / 2
        return boxes, features, patches

    def _look(self, large: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        small = _resized(large, self.dinov2_side)
        vision, head = self.owl.owlvit.vision_model, self.owl.class_head
        pixels = self._normalised(large, constants.OPENAI_CLIP_MEAN, constants.OPENAI_CLIP_STD)
        hidden = vision.post_layernorm(vision(pixels, interpolate_pos_encoding=True).last_hidden_state).float()
        tokens = self.owl.layer_norm(hidden[:, 1:] * hidden[:, :1])
        centre, size = (self.owl.box_head(tokens) + self.box_bias).sigmoid().chunk(2, dim=2)
        features = [
            head.logit_shift(tokens),
            (functional.elu(head.logit_scale(tokens)) + 1).clamp_min(1e-6).log(),
            functional.normalize(head.dense0(tokens), dim=2),
            functional.normalize(tokens, dim=2),
        ]

        pixels = self._normalised(small, constants.IMAGENET_DEFAULT_MEAN, constants.IMAGENET_DEFAULT_STD)
        cells = self.dinov2_side // self.dino.config.patch_size
        patches = self.dino(pixels).last_hidden_state[:, 1:].unflatten(1, (cells, cells))
        return from_centres(centre, size).clamp(0, 1), torch.cat(features, dim=2), patches.float()

    def embed(self, texts: list[str]) -> Tensor:
        """Unit vectors to compare with class embeddings."""
        model = self.owl.owlvit
        if not texts:
            return torch.zeros(0, model.projection_dim, device=self.device)
        longest = model.text_model.config.max_position_embeddings
        tokens = self.tokenizer(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")
        pooled = model.text_model(**tokens.to(self.device)).pooler_output
        return functional.normalize(model.text_projection(pooled), dim=1)

    def _normalised(self, pixels: Tensor, mean: list[float], deviation: list[float]) -> Tensor:
        shift, scale = (255 * torch.tensor(values, device=self.device)[:, None, None] for values in (mean, deviation))
        return ((pixels.to(self.device) - shift) / scale).to(self.dino.embeddings.cls_token.dtype)


class _QuickGelu(nn.Module):
    """x sigmoid(1.702 x), in place, which spares three copies of the widest layer."""

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.silu(inputs.mul_(1.702), inplace=True).div_(1.702)


def _resized(pixels: Tensor, side: int) -> Tensor:
    return functional.interpolate(pixels, (side, side), mode="bicubic", antialias=True).clamp(0, 255)
