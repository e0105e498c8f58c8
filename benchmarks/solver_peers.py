"""The solvers that ours is measured against. Each calls `report(weights)` as it goes, which raises to stop it."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

RIDGE = 1e-3


@dataclass
class Problem:
    """Mean cross-entropy plus RIDGE / 2 times the squared weights. The last class is background."""

    features: Tensor
    labels: Tensor
    classes: int
    softmax: bool  # or one sigmoid for each class but background

    def __post_init__(self):
        self.targets = functional.one_hot(self.labels, self.classes)[:, :-1].float()

    def start(self):
        return self.features.new_zeros(self.features.shape[1], self.classes - (not self.softmax))

    def loss(self, weights, rows=slice(None)):
        logits = functional.linear(self.features[rows], weights.T.contiguous())
        if self.softmax:
            error = functional.cross_entropy(logits, self.labels[rows])
        else:
            error = functional.binary_cross_entropy_with_logits(logits, self.targets[rows]) * logits.shape[1]
        return error + RIDGE / 2 * weights.square().sum()


def lbfgs(problem, report, history):
    weights = problem.start().requires_grad_()
    optimiser = torch.optim.LBFGS(
        [weights],
        max_iter=10_000,
        history_size=history,
        tolerance_grad=0,
        tolerance_change=0,
        line_search_fn="strong_wolfe",
    )

    def closure():
        report(weights)
        optimiser.zero_grad()
        loss = problem.loss(weights)
        loss.backward()
        return loss

    optimiser.step(closure)


def sgd(problem, report, rate):
    """Momentum 0.9, batches of 512, and a rate that halves every two epochs."""
    weights = problem.start().requires_grad_()
    optimiser = torch.optim.SGD([weights], rate, momentum=0.9)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimiser, 0.5**0.5)
    generator = torch.Generator().manual_seed(0)
    for _ in range(40):
        for rows in torch.randperm(len(problem.labels), generator=generator).split(512):
            optimiser.zero_grad()
            problem.loss(weights, rows).backward()
            optimiser.step()
        schedule.step()
        report(weights)


def thesis(problem, report):
    """Full Newton steps from two CG steps, with products by double backward."""
    weights = problem.start().requires_grad_()
    while True:
        (gradient,) = torch.autograd.grad(problem.loss(weights), weights, create_graph=True)
        step, residual = torch.zeros_like(weights), -gradient.detach()
        direction, norm = residual, residual.square().sum()
        for _ in range(2):
            (product,) = torch.autograd.grad(gradient, weights, direction, retain_graph=True)
            length = norm / (direction * product).sum()
            step, residual = step + length * direction, residual - length * product
            previous, norm = norm, residual.square().sum()
            direction = residual + norm / previous * direction
        weights = (weights + step).detach().requires_grad_()
        report(weights)


def scikit_learn(problem, report, solver):
    """It cannot be watched, so it starts afresh with more iterations each time, and only the last fit is timed."""
    features, labels = problem.features.cpu().numpy(), problem.labels.cpu().numpy()
    targets = [labels] if problem.softmax else [labels == label for label in range(problem.classes - 1)]
    for iterations in dict.fromkeys(round(3 * 1.25**power) for power in range(25)):
        report(None)
        model = LogisticRegression(
            C=1 / (RIDGE * len(labels)), fit_intercept=False, solver=solver, max_iter=iterations, tol=1e-8
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it has not converged, on purpose
            weights = np.concatenate([model.fit(features, target).coef_ for target in targets])
        report(torch.tensor(weights.T).to(problem.features))


PEERS = {
    "torch.optim.LBFGS": (lbfgs, [{"history": 10}, {"history": 100}]),
    "scikit-learn": (scikit_learn, [{"solver": "lbfgs"}, {"solver": "newton-cg"}]),
    "SGD": (sgd, [{"rate": rate} for rate in (0.003, 0.03, 0.3)]),
    "thesis Newton-CG": (thesis, [{}]),
}
