"""Opening a file of weights without running code from it."""

import pickle
import warnings
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from fsodcg.errors import InputError
from fsodcg.extractors.weights import file_revision

KEY, FORMAT = "faster_rcnn", 1  # where our own checkpoints describe their network, and the version of that
NAMING = "as `classes` or, after --base, one a line in a .txt file named like the weights"
_ZIP, _OLD_TORCH = b"PK\x03\x04", b"\x80\x02\x8a\x0a"


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """A file that `torch.save` wrote."""

    path: Path
    revision: str
    content: dict[str, Any]

    @classmethod
    def open(cls, file: str | Path, revision: str | None = None) -> "Checkpoint":
        """Read the file. A `revision` is insisted on."""
        path = Path(file).expanduser().resolve()
        try:
            found = file_revision(path)
        except OSError as error:
            raise InputError(f"cannot read the weights {path} ({error.strerror}); put the file there") from None
        if revision not in (None, found):
            raise InputError(f"the weights in {path} are not those that were taught on; put the old file back")
        return cls(path, found, _read(path))

    @property
    def state(self) -> dict[str, Tensor]:
        """The network's tensors, bare or under one of the keys that training scripts use."""
        for state in (*(self.content.get(key) for key in ("state_dict", "model", "model_state_dict")), self.content):
            if isinstance(state, dict) and state and all(isinstance(value, Tensor) for value in state.values()):
                return {str(key).removeprefix("module."): value for key, value in state.items()}  # DDP's prefix
        raise InputError(f"{self.path} holds no detector's weights; give a checkpoint or a state dict")


@dataclass(frozen=True, eq=False)
class SavedDetector:
    """Weights in torchvision's layout, and how to build the network that they fill."""

    path: Path
    labels: Sequence[str]  # the name of each output; the first is background
    state: dict[str, Tensor]
    build: Callable[[], nn.Module]

    def load(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):  # loading on first use must not disturb a seeded run
            network = self.build()
        try:
            network.load_state_dict(self.state)
        except RuntimeError as error:
            cause = str(error).splitlines()[1].strip().partition(": copying")[0][:120]
            raise InputError(
                f"{self.path} does not fit a network of {len(self.labels) - 1} classes ({cause}); "
                f"check the builder, and name the classes {NAMING}"
            ) from None
        return network.eval().requires_grad_(False)


def _read(path: Path) -> dict[str, Any]:
    with path.open("rb") as stream:
        start = stream.read(4)
    if start not in (_ZIP, _OLD_TORCH) and len(start) == 4:
        raise InputError(f"{path} is no PyTorch checkpoint; give a file that torch.save wrote")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the error below says it in one line
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise almost anything
        if isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error):
            problem = "holds Python objects, and opening them could run code; save the model's state_dict() alone"
        elif zipfile.is_zipfile(path):
            problem = "is an archive, but no PyTorch checkpoint; give a file that torch.save wrote"
        else:
            problem = "is cut short or damaged; copy or download it again"
        raise InputError(f"{path} {problem}") from None
    return content if isinstance(content, dict) else {}
