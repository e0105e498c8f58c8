"""What meta-training learns for the default method, and the result that ships with it."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from fsodcg.extractors import Extractor
from fsodcg.packing import moved

SHIPPED = Path(__file__).with_name("prior.safetensors")
_WITNESS = "witness"  # a word whose embedding tells one extractor's weights from another's, wherever they came from


@dataclass(frozen=True, eq=False)
class Prior:
    """For rows of D features."""

    scales: Tensor  # (D,) each feature's scale, which is a ridge of its own
    centre: Tensor  # (D,) the weights that every class starts from
    nuisance: Tensor  # (D, directions): for each block, U, where I − U Uᵀ damps what varies within any image

    @classmethod
    def hand_set(cls, width: int, device: torch.device) -> "Prior":
        zeros = torch.zeros(width, device=device)
        return cls(zeros + 1, zeros, zeros.new_zeros(width, 0))

    def ship(self, extractor: Extractor) -> None:
        """Make this the prior that `teach` uses for `extractor`."""
        tensors = {**vars(self), _WITNESS: extractor.embed_names([_WITNESS])}
        save_file({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}, SHIPPED)


def shipped_prior(extractor: Extractor, width: int) -> Prior | None:
    """The meta-learned prior, if it was made for these networks."""
    tensors = dict(_shipped())
    witness = tensors.pop(_WITNESS)
    if len(tensors["centre"]) == width:
        own = extractor.embed_names([_WITNESS]).cpu()
        if own.shape == witness.shape and torch.allclose(own, witness, atol=2e-3):
            return moved(Prior(**tensors), extractor.device)
    return None


@cache
def _shipped() -> dict[str, Tensor]:
    return load_file(SHIPPED)
