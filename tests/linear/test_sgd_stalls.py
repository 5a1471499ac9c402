"""Tables on which SGD alone stops far from the minimum."""

import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning

from thalweg.linear import SGDClassifier, SGDRegressor

ALPHA = 1e-4


def flawed(flaw, columns=4, rows=2000):
    """The table, the same without the flaw, and a target."""
    rng = np.random.default_rng(0)
    clean = rng.normal(size=(rows, columns))
    signal, X = clean[:, :4] @ [2, 1, 0, -1] + rng.normal(size=rows), clean.copy()
    if flaw == "far cell":
        X[signal.argmax(), 0] = 1e7
    elif flaw == "far row":
        X[signal.argmax(), :2] = 999_999_999
    elif flaw == "twins":
        X[:, [0, 2]] += 1e4 * X[:, [2]]
    else:
        X[:, 0] = X[:, 2] + 0.03 * X[:, 0]
    return X, clean, signal


def ridge_objective(model, X, y, weights=None):
    return np.average((y - model.predict(X)) ** 2, weights=weights) / 2 + ALPHA * (model.coef_**2).sum() / 2


def exact_ridge(X, y, weights=None):
    total = len(y) if weights is None else weights.sum()
    return linear_model.Ridge(ALPHA * total, solver="svd").fit(X, y, weights)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("columns", [4, 320])
@pytest.mark.parametrize("flaw", ["far row", "twins", "twins of ordinary size"])
def test_least_squares_still_reaches_the_minimum(flaw, columns, form):
    X, _, y = flawed(flaw, columns)
    model = SGDRegressor(random_state=0).fit(form(X), y)
    assert model.n_newton_steps_ > 0
    assert ridge_objective(model, X, y) < 1.002 * ridge_objective(exact_ridge(X, y), X, y)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("loss", ["hinge", "log_loss", "squared_hinge", "modified_huber"])
@pytest.mark.parametrize("flaw", ["far cell", "far row", "twins"])
def test_a_classifier_does_as_well_as_without_the_flaw(flaw, loss, form):
    X, clean, signal = flawed(flaw)
    model = SGDClassifier(loss, random_state=0)
    without = model.fit(clean, signal > 0).score(clean, signal > 0)
    assert model.n_newton_steps_ == 0
    assert model.fit(form(X), signal > 0).score(X, signal > 0) > without - 0.005


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("flaw", ["far cell", "twins"])
def test_the_hinge_with_l1_reaches_its_linear_programs_minimum(flaw, fit_intercept):
    X, _, signal = flawed(flaw, rows=500)
    signs = np.sign(signal)
    margins = signs[:, None] * np.column_stack([X, np.full(500, float(fit_intercept))])
    costs = np.concatenate([np.tile([ALPHA] * 4 + [0], 2), np.full(500, 1 / 500)])
    least = optimize.linprog(costs, np.hstack([-margins, margins, -np.eye(500)]), -np.ones(500)).fun
    model = SGDClassifier(penalty="l1", fit_intercept=fit_intercept, random_state=0).fit(X, signs)
    hinge = np.maximum(1 - signs * model.decision_function(X), 0).mean()
    assert hinge + ALPHA * np.abs(model.coef_).sum() < 1.005 * least


def test_weights_that_span_ten_decades_on_a_sparse_table():
    rng = np.random.default_rng(0)
    _, clean, y = flawed("twins", rows=3000)
    X = np.hstack([clean, rng.random((3000, 300)) * (rng.random((3000, 300)) < 0.002)])
    weights = 10 ** rng.uniform(-6, 4, 3000)
    model = SGDRegressor(random_state=0).fit(sparse.csr_array(X), y, sample_weight=weights)
    best = ridge_objective(exact_ridge(X, y, weights), X, y, weights)
    assert ridge_objective(model, X, y, weights) < 1.005 * best


def test_partial_fit_goes_on_from_where_newton_ended():
    X, _, y = flawed("twins")
    model = SGDRegressor(rule="adam", random_state=0).fit(X, y)
    assert model.partial_fit(X[:100], y[:100]).coef_[0] == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("columns", [4, 320])
@pytest.mark.parametrize("rates", [{"learning_rate": "adaptive"}, {"eta0": 1e-3}])
def test_with_rates_of_the_users_own_the_stall_is_said_and_left(rates, columns):
    X, _, y = flawed("twins", columns)
    with pytest.warns(ConvergenceWarning, match=r"stalled where the objective can still fall by [78]\d%"):
        model = SGDRegressor(random_state=0, **rates).fit(X, y)
    assert model.n_newton_steps_ == 0 and model.score(X, y) < 0.5


def test_the_perceptron_is_not_led_to_its_empty_minimum():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = SGDClassifier("perceptron", random_state=0).fit(X, y)
    assert model.n_newton_steps_ == 0 and model.score(X, y) > 0.9


def test_the_last_of_the_loss_is_not_chased_at_the_cost_of_accuracy():
    X, y = datasets.load_digits(return_X_y=True)
    model = SGDClassifier(random_state=0).fit(X[::2], y[::2])
    assert model.n_newton_steps_ == 0 and model.score(X[1::2], y[1::2]) > 0.92


@pytest.mark.parametrize("loss", ["hinge", "log_loss"])
def test_separable_classes_with_no_penalty_keep_modest_coefficients(loss):
    X, clean, _ = flawed("twins")
    X[:, 1] = 0
    model = SGDClassifier(loss, penalty=None, random_state=0).fit(X, clean[:, 0] > 0)
    assert model.score(X, clean[:, 0] > 0) > 0.99 and np.abs(model.coef_).max() < 1e3
