"""The verdict where there are too many variables to measure the whole Hessian as a matter of course."""

import numpy as np
import pytest
from scipy.special import expit

from thalweg import minimize

METHODS = [None, "newton-cg"]


def beside_a_bowl(fun, slope, first, weights):
    """A function of the first variable, plus a bowl in all the others."""
    return {
        "fun": lambda x: fun(x[0]) + weights @ (x[1:] - 1) ** 2,
        "jac": lambda x: np.append(slope(x[0]), 2 * weights * (x[1:] - 1)),
        "x0": np.append(first, np.random.default_rng(0).normal(size=len(weights))),
    }


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [30, 130, 400])
def test_a_variable_that_starts_on_a_ridge_leaves_it(method, size):
    weights = np.geomspace(1, 1e4, size)
    problem = beside_a_bowl(lambda t: (t * t - 1) ** 2, lambda t: 4 * t * (t * t - 1), 0.0, weights)
    result = minimize(**problem, method=method)
    assert result.success, result.message
    assert result.fun < 1e-10


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [30, 130, 400])
def test_a_variable_that_starts_far_out_on_a_tail_finds_the_dip(method, size):
    weights = np.linspace(1, 10, size)
    problem = beside_a_bowl(lambda t: 2 - np.exp(-t * t), lambda t: 2 * t * np.exp(-t * t), 5.0, weights)
    result = minimize(**problem, method=method)
    assert result.success == (result.fun < 1.001), result.message


@pytest.mark.parametrize("method", ["bfgs", "l-bfgs"])
def test_an_inflection_is_no_minimum_without_a_gradient(method):
    problem = beside_a_bowl(lambda t: 1 + t**3, None, 0.0, np.linspace(1, 10, 29))
    assert not minimize(problem["fun"], problem["x0"], method=method).success


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("size", [30, 130, 400])
def test_a_logistic_fit_with_a_separating_dummy_has_no_minimum(method, size):
    signed = np.random.default_rng(0).normal(size=(4 * size, size))
    signed[:, 0] = np.arange(4 * size) < 3
    result = minimize(
        lambda x: np.logaddexp(0, -signed @ x).sum(),
        np.zeros(size),
        jac=lambda x: -expit(-signed @ x) @ signed,
        method=method,
    )
    assert result.reason in ("plateau", "unbounded"), result.message


@pytest.mark.parametrize("size", [30, 130])
def test_a_coefficient_in_tiny_units_is_not_drifting(size):
    rng = np.random.default_rng(0)
    matrix, target = rng.normal(size=(4 * size, size)), rng.normal(size=4 * size)
    matrix[:, 0] *= 1e-6
    result = minimize(
        lambda x: np.sum((matrix @ x - target) ** 2),
        rng.normal(size=size),
        jac=lambda x: 2 * (matrix @ x - target) @ matrix,
    )
    assert result.success, result.message
    assert result.fun == pytest.approx(np.linalg.lstsq(matrix, target)[1][0], rel=1e-9)


@pytest.mark.parametrize("first", [0.2, 0.5, 1.0])
def test_an_inflection_that_the_run_creeps_up_to_is_no_minimum(first):
    problem = beside_a_bowl(lambda t: 1 + t**3, lambda t: 3 * t * t, first, np.linspace(1, 10, 29))
    assert minimize(**problem).reason == "unbounded"


def test_a_spare_parameter_among_many_costs_few_hessians():
    rng = np.random.default_rng(0)
    matrix, target = rng.normal(size=(300, 130)).astype(np.float32), rng.normal(size=300).astype(np.float32)
    matrix[:, 0] = matrix[:, 1]

    def both(x):
        residuals = matrix @ x.astype(np.float32) - target
        return residuals @ residuals, 2 * residuals @ matrix

    result = minimize(both, rng.normal(size=130), jac=True)
    assert result.success, result.message
    assert result.nfev < 1000
