"""Kinks, jumps and level valleys, where differences and straight walks mislead."""

import numpy as np
import pytest
from scipy.optimize import least_squares, linprog, rosen, rosen_der

from benchmarks.minimize_counts import is_certified
from benchmarks.minimize_problems import read_nist
from thalweg import minimize

METHODS = ["bfgs", "l-bfgs", "newton", "coordinate"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("has_gradient", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_a_run_that_sticks_on_a_ridge_is_no_success(method, has_gradient, seed):
    def fun(x):
        return 10 * abs(x[1] - x[0] ** 2) + (1 - x[0]) ** 2

    def jac(x):
        return 10 * np.sign(x[1] - x[0] ** 2) * np.array([-2 * x[0], 1]) + [2 * (x[0] - 1), 0]

    start = np.random.default_rng(seed).normal(size=2)
    result = minimize(fun, start, jac=jac if has_gradient else None, method=method, options={"maxiter": 300})
    assert not result.success or result.fun < 1e-5


@pytest.mark.parametrize("seed", range(6))
def test_least_absolute_deviations_need_no_gradient(seed):
    rng = np.random.default_rng(seed)
    matrix, target = rng.normal(size=(15, 2)), rng.normal(size=15)
    best = -linprog(target, A_eq=matrix.T, b_eq=np.zeros(2), bounds=(-1, 1)).fun
    result = minimize(lambda x: np.abs(matrix @ x - target).sum(), rng.normal(size=2))
    assert result.success, result.message
    assert result.fun == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("start", [[3.0, 0.5], [1.0, -2.0]])
@pytest.mark.parametrize("order", [1, 2])
def test_the_tip_of_a_norm_is_a_minimum(method, start, order):
    result = minimize(lambda x: np.linalg.norm(x - [1, -2], order), start, method=method)
    assert result.success, result.message
    np.testing.assert_allclose(result.x, [1, -2], atol=1e-5)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("height", [1e-3, 1e10])
def test_a_wall_is_no_minimum(method, height):
    result = minimize(lambda x: 1e-5 * (x @ x) + height * (x[0] + 2 * x[1] < 1), [3.0, 1.0], method=method)
    is_stationary = np.allclose(result.x, 0, atol=1e-4) or np.allclose(result.x, [0.2, 0.4], atol=1e-4)
    assert is_stationary or result.reason == "not smooth"


@pytest.mark.parametrize("name", ["Roszman1", "Rat43"])
@pytest.mark.parametrize("method", ["bfgs", "dfp", "l-bfgs"])
@pytest.mark.parametrize("has_gradient", [True, False])
def test_nists_jump_overflow_and_level_valley_do_not_pass(data_dir, name, method, has_gradient):
    problem = read_nist(data_dir / "nist" / "nonlinear" / f"{name}.dat")
    for start in problem.starts:
        result = minimize(problem.value, start, jac=problem.gradient if has_gradient else None, method=method)
        assert result.success == is_certified(problem, result.fun), result.message


def test_a_level_valley_is_followed_to_where_it_falls():
    # The floor is the unit circle, level to rounding but for a dip around (-1, 0).
    result = minimize("1 + (x^2 + y^2 - 1)^2 - exp(-40 (x + 1))", [0.4, 1.5])
    assert result.fun < 0.5


TIMES = np.linspace(0, 3, 40)
DECAY = 2 * np.exp(-TIMES) + 0.05 * np.random.default_rng(0).normal(size=40)


@pytest.mark.parametrize("method", ["bfgs", "l-bfgs", "newton"])
@pytest.mark.parametrize("jac", ["cs", None])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "model",
    [
        lambda p: p[0] * p[1] * np.exp(-p[2] * TIMES) + p[3],
        lambda p: (p[0] + p[1] * TIMES) / (p[2] + p[3] * TIMES),
    ],
    ids=["product", "ratio"],
)
def test_a_model_with_a_spare_parameter_succeeds(method, jac, seed, model):
    start = np.random.default_rng(seed).uniform(0.5, 2, 4)
    result = minimize(lambda p: np.sum((model(p) - DECAY) ** 2), start, jac=jac, method=method)
    assert result.success, result.message
    best = least_squares(lambda p: model(p) - DECAY, start, ftol=1e-14, xtol=1e-14).cost
    assert result.fun == pytest.approx(2 * best, rel=1e-8)


@pytest.mark.parametrize("options", [{"ftol": 1e-7}, {"xtol": 1e-4}])
def test_a_step_that_is_short_by_chance_does_not_meet_a_tolerance(options):
    scale = np.array([1.0, 1e-5])
    result = minimize(
        lambda x: rosen(x * scale),
        [-1.2, 1e5],
        jac=lambda x: rosen_der(x * scale) * scale,
        method="l-bfgs",
        options=options,
    )
    assert result.success
    assert result.fun < 1e-4


@pytest.mark.parametrize("method", ["bfgs", "l-bfgs"])
@pytest.mark.parametrize("has_gradient", [True, False])
@pytest.mark.parametrize("seed", range(8))
def test_a_minimax_fit_within_bounds_agrees_with_its_linear_program(method, has_gradient, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(27, 4))
    target = matrix @ rng.normal(size=4) + rng.normal(size=27)
    rows, limits = np.vstack([matrix, -matrix]), np.append(target, -target)
    bounds = [(0, 1)] * 4
    best = linprog(np.eye(5)[4], np.c_[rows, -np.ones(54)], limits, bounds=[*bounds, (0, None)]).fun

    def fun(x):
        assert ((x >= 0) & (x <= 1)).all()
        return (rows @ x - limits).max()

    jac = (lambda x: rows[(rows @ x - limits).argmax()]) if has_gradient else None
    result = minimize(fun, rng.uniform(size=4), jac=jac, method=method, bounds=bounds)
    assert result.success, result.message
    assert result.fun == pytest.approx(best, rel=1e-4)


def test_the_outer_side_of_a_kink_does_not_hold_a_variable_on_its_bound():
    result = minimize(
        lambda x: x[0] ** 2 - abs(x[0]), [0.0], jac=lambda x: 2 * x - np.where(x > 0, 1, -1), bounds=[(0, 1)]
    )
    assert result.success, result.message
    assert result.x == pytest.approx(0.5)


@pytest.mark.parametrize("seed", range(12))
def test_two_decays_that_merge_are_not_taken_for_a_kink(seed):
    def residuals(p):
        return p[0] * np.exp(-p[1] * TIMES) + p[2] * np.exp(-p[3] * TIMES) - data

    rng = np.random.default_rng(seed)
    data = 2 * np.exp(-TIMES) + 0.05 * rng.normal(size=40)
    result = minimize(lambda p: np.sum(residuals(p) ** 2), rng.uniform(0.5, 2, 4), bounds=[(0, 10)] * 4)
    assert result.success, result.message
    best = least_squares(residuals, result.x, bounds=(0, 10), ftol=1e-14, xtol=1e-14).cost
    assert result.fun == pytest.approx(2 * best, rel=1e-7)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", [20, 21, 34, 35])
def test_the_rounding_of_differences_does_not_hold_a_saddle_in_a_corner(method, seed):
    matrix = np.random.default_rng(seed).normal(size=(2, 2))
    matrix[0, 0] = -abs(matrix[0, 0])
    result = minimize(lambda x: 1 + x @ matrix @ x, [0.0, 0.0], method=method, bounds=[(0, 1)] * 2)
    assert result.success, result.message
    assert result.fun < 0.999
