"""The settings of the default method that can be meta-learned, and the ones that ship with it."""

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
    """The defaults are the hand-set method. Pairs are for the pooled and for the borrowed features."""

    ridge: Tensor | tuple[float, float] = (0.2, 0.09)
    ridge_growth: Tensor | tuple[float, float] = (0.0, 0.0)  # the ridge is times the class's shots to this power
    share: Tensor | tuple[float, float] = (0.65, 0.35)  # of the logit
    contrast: Tensor | tuple[float, float, float] = (1.5, 0.0, -0.9)  # of the box, its middle and its ring
    objectness: Tensor | float = 0.2
    consensus: Tensor | float = 0.3
    least_trust: Tensor | float = 0.12  # in a class's name, if it does not fire on the shots
    earned_trust: Tensor | float = 0.65  # more, if it does
    trusted_level: Tensor | float = -2.75  # the name's logit on the shots that earns half of that
    scales: Tensor | None = None  # (D,) each feature's scale, which is a ridge of its own
    centre: Tensor | None = None  # (D,) the weights that every class starts from
    nuisance: Tensor | None = None  # (D, directions) that tell where a box is, and so are hidden

    def ship(self, extractor: Extractor) -> None:
        """Make this the prior that `teach` uses for `extractor`."""
        tensors = {key: torch.as_tensor(value) for key, value in vars(self).items() if value is not None}
        tensors[_WITNESS] = extractor.embed_names([_WITNESS])
        save_file({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}, SHIPPED)


def shipped_prior(extractor: Extractor, width: int) -> Prior:
    """The meta-learned prior if it was made for these networks, else the hand-set one."""
    tensors = dict(_shipped())
    witness = tensors.pop(_WITNESS)
    if len(tensors["centre"]) == width:
        own = extractor.embed_names([_WITNESS]).cpu()
        if own.shape == witness.shape and torch.allclose(own, witness, atol=2e-3):
            return moved(Prior(**tensors), extractor.device)
    return Prior()


@cache
def _shipped() -> dict[str, Tensor]:
    return load_file(SHIPPED)
