"""What shots that were left out of the fit say about a class: where its threshold lies, and how well it will do."""

import torch
from torch import Tensor
from torch.nn import functional

from fsodcg.bank.records import IS_NOT, Support
from fsodcg.methods.default.targets import Targets
from fsodcg.methods.method import Estimate

_FOLDS = 3


def assign_folds(support: Support) -> Tensor:
    """(S, C): the fit, from 1, that leaves each record out. A class's images take turns, and so do the others."""
    has_shots, image = _has_shots(support)
    turns = torch.where(has_shots, has_shots.cumsum(0), (~has_shots).cumsum(0))
    return 1 + turns[image] % _FOLDS


def used_records(folds: Tensor) -> Tensor:
    """(S, fits × C): which records each fit learns from. Fit 0 takes all."""
    return 1 - functional.one_hot(folds, 1 + _FOLDS).transpose(1, 2).flatten(1)


def left_out(fits: Tensor, folds: Tensor) -> Tensor:
    """(S, R, C): of each row's logits, (S, R, fits, C), the one from the fit that did not see its image."""
    return fits.gather(2, folds[:, None, None].expand(-1, fits.shape[1], 1, -1))[:, :, 0]


def levels(support: Support, targets: Targets, logits: Tensor, trust: Tensor) -> Tensor:
    """(C,): the log of the raw score at which F1 tends to be best, from the left-out `logits`.

    Raw scores rise with the number of shots, with trust in the name, and with how easy left-out shots were to find.
    """
    shots, images = support.owners.sum(0).clamp_min(1), _images(support).clamp_min(1)
    found = _mean_over_shots(functional.logsigmoid(_best(logits, targets.hit)), support)
    return -2.7 + 1.3 * trust - 1.1 / shots + 0.2 * (found + 2.5) * (1 - 1 / images)


def estimates(support: Support, targets: Targets, margins: Tensor) -> dict[str, Estimate]:
    """`margins`, (S, R, C), are left-out logits less each class's level."""
    on_shot, owners = targets.real & targets.near & targets.matches.own, support.owners
    tight = targets.matches.overlap >= 0.5
    found, loose, any_box = (_best(margins, on_shot & fit) for fit in (tight, ~tight, True))
    rival = support.relations[support.labels[:, 0]] == IS_NOT
    # A shot counts if a tight box scores well, beats the loose ones, and beats the shots of other classes.
    confusions = _mass_above(any_box, rival.float(), found) / owners.sum(0).clamp_min(1)
    success = _mean_over_shots((found + 0.5).sigmoid() * (2 * (found - loose)).sigmoid(), support)
    precision = 95 * (success * _mean_over_shots(1 / (1 + confusions), support)).sqrt()

    claim, claimant = any_box.masked_fill(~rival, -torch.inf).max(1)
    results = {}
    for label, (name, images) in enumerate(zip(support.classes, _images(support).tolist(), strict=True)):
        own = any_box[:, label]
        doubts = owners[:, label] & (claim > 1) & (claim - own > 2.5) & (images > 2)
        doubtful = {record: support.classes[claimant[record]] for record in doubts.nonzero()[:, 0].tolist()}
        results[name] = Estimate(float(precision[label]) if images > 1 else None, doubtful)
    return results


def _mass_above(scores: Tensor, mass: Tensor, bars: Tensor) -> Tensor:
    """For each bar, the mass of the scores in its column that are higher. All are (S, C)."""
    ranked, order = (-scores).T.contiguous().sort()
    passed = functional.pad(mass.T.gather(1, order).cumsum(1), (1, 0))
    return passed.gather(1, torch.searchsorted(ranked, -bars.T.contiguous())).T


def _best(logits: Tensor, among: Tensor) -> Tensor:
    return logits.masked_fill(~among[..., None], -12).amax(1)


def _mean_over_shots(values: Tensor, support: Support) -> Tensor:
    return (values * support.owners).sum(0) / support.owners.sum(0).clamp_min(1)


def _images(support: Support) -> Tensor:
    """(C,): how many images hold shots of each class."""
    return _has_shots(support)[0].sum(0)


def _has_shots(support: Support) -> tuple[Tensor, Tensor]:
    """(images, C) bool, and each record's image."""
    names, image = support.images.unique(return_inverse=True)
    owners = support.owners.long()
    return owners.new_zeros(len(names), owners.shape[1]).index_add(0, image, owners) > 0, image
