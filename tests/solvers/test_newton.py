import pytest
import torch
from torch.nn import functional

from fsodcg.solvers import (
    NewtonCG,
    Objective,
    Sigmoid,
    Softmax,
    SquaredError,
    Status,
    Term,
    attach_gradient,
    conjugate_gradient,
)

KINDS = ["softmax", "sigmoid", "squared", "joint"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))]


def problem(kind, rows=60, width=5, device="cpu", ridge=None):
    """An objective, the same loss written with torch's own functions, and a start."""
    generator = torch.Generator().manual_seed(rows)

    def draw(*shape):
        return torch.rand(*shape, generator=generator, dtype=torch.float64).to(device)

    features, offset, targets, weights = 2 * draw(rows, width) - 1, draw(rows, 3), draw(rows, 3), draw(rows, 3)
    labels = (features[:, :3] + draw(rows, 3)).argmax(1)
    parts = {
        "softmax": (
            Softmax(labels, weights[:, :1]),
            lambda logits: functional.cross_entropy(logits, labels, reduction="none") @ weights[:, 0],
        ),
        "sigmoid": (
            Sigmoid(targets, weights),
            lambda logits: functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum"),
        ),
        "squared": (SquaredError(targets, weights), lambda logits: (weights * (logits - targets) ** 2).sum()),
    }
    chosen = [parts[name] for name in (["softmax", "squared"] if kind == "joint" else [kind])]
    centre = draw(width, 3 * len(chosen))
    ridge = 0.1 + draw(width, 1) if ridge is None else ridge

    def reference(head):
        losses = [loss(features @ part + offset) for (_, loss), part in zip(chosen, head.split(3, 1), strict=True)]
        return sum(losses) + (ridge * (head - centre) ** 2).sum()

    return Objective([Term(features, loss, 3, offset) for loss, _ in chosen], ridge, centre), reference, centre * 0


def dense_optimum(reference, start):
    head = start
    for _ in range(12):
        hessian = torch.autograd.functional.hessian(reference, head).reshape(head.numel(), -1)
        gradient = torch.autograd.functional.jacobian(reference, head)
        head = head - torch.linalg.solve(hessian, gradient.flatten()).view_as(head)
    return head


@pytest.mark.parametrize("kind", KINDS)
def test_value_gradient_and_product_match_autograd(kind):
    objective, reference, start = problem(kind)
    head, direction = torch.randn(2, *start.shape, dtype=torch.float64, generator=torch.Generator().manual_seed(1))
    gradient, hessian = objective.derivatives(head, objective.logits(head))
    torch.testing.assert_close(objective(head), reference(head))
    torch.testing.assert_close(gradient, torch.autograd.functional.jacobian(reference, head))
    torch.testing.assert_close(hessian.times(direction), torch.autograd.functional.hvp(reference, head, direction)[1])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "solver", [NewtonCG(tolerance=1e-14), NewtonCG(rows=100, tolerance=1e-14), NewtonCG.fixed(60, 8)]
)
def test_answer_matches_a_dense_solve(kind, solver, device):
    objective, reference, start = problem(kind, rows=400, device=device)
    result = solver.minimise(objective, start)
    torch.testing.assert_close(result.weights, dense_optimum(reference, start), atol=1e-6, rtol=0)
    assert result.status is (Status.CONVERGED if solver.tolerance else Status.OUT_OF_STEPS)
    assert 0 < result.products <= result.steps * solver.cg_steps


def test_cg_solves_a_linear_system_and_survives_extra_steps():
    root = torch.randn(6, 6, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    matrix, target = root @ root.T + torch.eye(6), root[:, :2]
    solution = conjugate_gradient(lambda vector: matrix @ vector, target, 200)
    torch.testing.assert_close(solution, torch.linalg.solve(matrix, target))


def test_a_damped_step_solves_the_damped_system():
    objective, reference, start = problem("softmax")
    hessian = torch.autograd.functional.hessian(reference, start).reshape(15, 15) + 0.4 * torch.eye(15)
    step = -torch.linalg.solve(hessian, torch.autograd.functional.jacobian(reference, start).flatten())
    result = NewtonCG.fixed(1, cg_steps=30, damping=0.4).minimise(objective, start)
    torch.testing.assert_close(result.weights.flatten(), step)


def test_the_sampled_hessian_is_unbiased():
    objective, _, start = problem("softmax", rows=600)
    _, hessian = objective.derivatives(start, objective.logits(start))
    generator, direction = torch.Generator().manual_seed(0), objective.centre
    mean = torch.stack([hessian.sample(100, generator).times(direction) for _ in range(300)]).mean(0)
    assert (mean - hessian.times(direction)).norm() < 0.03 * hessian.times(direction).norm()


def test_the_search_never_goes_uphill_from_a_wild_start():
    objective, _, start = problem("sigmoid", ridge=1e-4)
    losses = []
    NewtonCG().minimise(objective, start + 40, lambda _, head: losses.append(float(objective(head))))
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] == pytest.approx(float(objective(NewtonCG().minimise(objective, start).weights)), rel=1e-3)


@pytest.mark.parametrize("solver", [NewtonCG(), NewtonCG.fixed(5)])
@pytest.mark.parametrize("poison", [float("nan"), float("inf"), 1e200])
def test_bad_features_never_give_a_nan_head(solver, poison):
    objective, _, start = problem("squared")
    objective.terms[0].features[3, 2] = poison
    result = solver.minimise(objective, start)
    assert result.status is Status.NOT_FINITE
    assert result.weights.isfinite().all()


def test_without_rows_the_answer_is_the_centre():
    objective, _, start = problem("sigmoid", rows=0)
    torch.testing.assert_close(NewtonCG().minimise(objective, start).weights, objective.centre)


@pytest.mark.parametrize("kind", KINDS)
def test_unrolled_gradients_match_finite_differences(kind):
    def solve(ridge):
        objective, _, start = problem(kind, ridge=ridge)
        return NewtonCG.fixed(3).minimise(objective, start).weights

    assert torch.autograd.gradcheck(solve, torch.full((5, 1), 0.5, dtype=torch.float64, requires_grad=True))


@pytest.mark.parametrize("kind", KINDS)
def test_implicit_gradients_match_finite_differences(kind):
    def solve(ridge):
        objective, _, start = problem(kind, ridge=ridge)
        with torch.no_grad():
            optimum = NewtonCG.fixed(8, cg_steps=20).minimise(objective, start).weights
        return attach_gradient(objective, optimum, cg_steps=30)

    ridge = torch.full((5, 1), 0.5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(solve, ridge, check_undefined_grad=False)


@pytest.mark.parametrize("kind", KINDS)
def test_the_fast_float32_kernels_reach_the_same_loss(kind):
    objective, _, start = problem(kind, rows=5000, width=100)
    terms = [
        Term(t.features.float(), type(t.loss)(narrowed(t.loss.targets), t.loss.weights.float()), 3, t.offset.float())
        for t in objective.terms
    ]
    found = NewtonCG().minimise(Objective(terms, objective.ridge.float(), objective.centre.float()), start.float())
    exact = NewtonCG.fixed(10, 30).minimise(objective, start)
    assert float(objective(found.weights.double())) == pytest.approx(float(objective(exact.weights)), rel=1e-3)


def narrowed(targets):
    return targets.float() if targets.is_floating_point() else targets
