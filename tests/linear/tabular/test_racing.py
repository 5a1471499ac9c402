"""The problem that `compare` races on is the model that `fit` reports."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

import thalweg
from thalweg.lab.problems.tables import TableProblem


@pytest.fixture
def mixed(houses):
    noisy = houses.price + np.random.default_rng(1).normal(0, 800, len(houses))
    return houses.assign(price=noisy, dear=noisy > 5000)


@pytest.mark.parametrize(
    ("target", "model"),
    [
        ("price", "lasso"),
        ("price", "elastic-net"),
        ("price", "ridge"),
        ("price", "least-squares"),
        ("dear", "logistic-lasso"),
        ("town", "logistic"),
    ],
)
def test_the_fit_is_the_minimum_of_the_objective_and_the_gradient_is_its_slope(fitted, mixed, target, model):
    problem = TableProblem(fitted(mixed, target, model=model, ignore=["price"] * (target == "dear")))
    random = np.random.default_rng(0)
    assert np.abs(problem.gradients(problem.solution[None], random)).max() < 1e-4
    points = random.normal(size=(3, len(problem.start)))
    expected = [approx_fprime(point, lambda x: problem.values(x[None])[0]) for point in points]
    assert_allclose(problem.gradients(points, random), expected, atol=1e-5)
    assert problem.values(points).min() > problem.minimum


def test_optimizers_reach_the_fitted_model_from_a_file_name(saved, houses):
    result = thalweg.compare(
        saved(houses), target="town", methods=["momentum", "l-bfgs"], steps=400, trials=8
    )
    assert result["l-bfgs"].final == pytest.approx(result.problem.minimum, rel=1e-5)
    assert result["momentum"].final < result["momentum"].reported.first
    assert 'Logistic regression of "town"' in str(result)


def test_a_long_table_is_raced_on_mini_batches_and_judged_on_held_out_rows(fitted):
    random = np.random.default_rng(0)
    X = random.normal(size=(7000, 2)).round(3)
    fit = fitted(
        pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "price": X @ [1, 2] + random.logistic(size=7000) > 0})
    )
    result = thalweg.compare(fit, methods=["sgd(lr=0.3)"], steps=300)
    assert result.problem.values(result.problem.solution[None])[0] == pytest.approx(fit.scores["log_loss"])
    assert len(set(result[0].reported.finals)) == 3
    assert result[0].final == pytest.approx(fit.scores["log_loss"], abs=0.01)
