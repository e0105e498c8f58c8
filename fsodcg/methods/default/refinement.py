"""Moving boxes towards the way that the user draws them."""

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.bank.records import IS, Support
from fsodcg.methods.default.rows import LOG_SIZE
from fsodcg.methods.default.targets import Targets
from fsodcg.solvers import NewtonCG, Objective, SquaredError, Term

_RIDGE, _FOLDS = 4.0, 5


def oddness(log_size: Tensor, usual: Tensor) -> Tensor:
    """(..., 3): how much wider and taller than usual a box is, and 1."""
    return functional.pad((log_size - usual).clamp(-1, 1), (0, 1), value=1.0)


def fit_moves(support: Support, targets: Targets, logits: Tensor) -> tuple[Tensor, Tensor]:
    """Each class's usual log size, (C, 2), and its box deltas as a linear function of `oddness`, (C, 3, 4).

    Only the regions that score best for a shot count, since those are the ones that will be reported. Classes share
    a part of the function, and all of it is scaled by how well it predicts images that were left out.
    """
    found, owners, classes = targets.matches, support.owners, len(support.classes)
    usable = targets.real & found.own & (found.overlap >= 0.4)
    records, rows, labels = (usable[..., None] & (found.relations == IS)).nonzero(as_tuple=True)
    weights = logits[records, rows, labels].clamp(-20, 20).exp() * targets.mass[records, rows]
    weights = weights / weights.new_zeros(len(owners)).index_add(0, records, weights)[records]

    shot_sizes, shots = support.features[:, 0, LOG_SIZE], owners.sum(0)[:, None]
    summed = owners.T.to(shot_sizes.dtype) @ shot_sizes
    # A region is set beside the class's other shots: its own shot's size would give the answer away.
    others = (summed[labels] - shot_sizes[records]) / (shots[labels] - 1).clamp_min(1)
    known = functional.pad((shots > 1).expand(-1, 2), (0, 1), value=True)  # one shot tells nothing of the spread
    shape = oddness(support.features[records, rows, LOG_SIZE], others) * known[labels]
    inputs = torch.cat([shape, (functional.one_hot(labels, classes)[..., None] * shape[:, None]).flatten(1)], dim=1)
    # In these units, the squared error is that of the four edges.
    units = torch.tensor([2.0, 2.0, 0.5, 0.5], device=shape.device).sqrt()
    wanted = (found.deltas[records, rows] * units).clamp(-0.5, 0.5)

    folds = 1 + support.images[records] % _FOLDS  # fit 0 leaves nothing out
    used = (1 - functional.one_hot(folds, 1 + _FOLDS)).repeat_interleave(4, dim=1)
    term = Term(inputs, SquaredError(wanted.repeat(1, 1 + _FOLDS), weights[:, None] * used), used.shape[1])
    start = inputs.new_zeros(inputs.shape[1], used.shape[1])
    fitted = NewtonCG.fixed(1, cg_steps=20).minimise(Objective([term], _RIDGE), start).weights.unflatten(1, (-1, 4))
    guessed = torch.einsum("nd,dfe->nfe", inputs, fitted)[torch.arange(len(folds), device=folds.device), folds]
    gain = ((weights @ (guessed * wanted).sum(1) + 0.003) / (weights @ guessed.square().sum(1) + 0.01)).clamp(0, 1.4)

    parts = (gain * fitted[:, 0] / units).view(1 + classes, 3, 4)
    return summed / shots.clamp_min(1), (parts[:1] + parts[1:]) * known[..., None]
