"""Objectives and duality gaps from their definitions. They share no code with any solver."""

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, xlogy


def lasso_measures(X, y, alphas, coefs, intercepts=None):
    """Objective and gap at each alpha, as shares of the objective at zero. `coefs` is [feature, alpha]."""
    residuals = y[:, None] - X @ coefs - (0 if intercepts is None else intercepts)
    objective = (residuals**2).mean(axis=0) / 2 + alphas * np.abs(coefs).sum(axis=0)
    if intercepts is not None:
        y, residuals = y - y.mean(), residuals - residuals.mean(axis=0)
    duals = residuals / np.maximum(np.abs(X.T @ residuals).max(axis=0) / (len(y) * alphas), 1)
    bound = (y @ duals - (duals**2).sum(axis=0) / 2) / len(y)
    at_zero = (y**2).mean() / 2
    return objective / at_zero, (objective - bound) / at_zero


def logistic_measures(X, y, C, coef, intercept):
    """The same for L2 logistic regression with labels -1 and 1."""
    scores = X @ coef
    objective = C * np.logaddexp(0, -y * (scores + intercept)).sum() + coef @ coef / 2
    # A free intercept requires the dual point to balance the classes, as it does at the best intercept.
    best = brentq(lambda b: y @ expit(-y * (scores + b)), -1e4, 1e4, xtol=1e-14)
    misses = expit(-y * (scores + best))
    implied = C * (X.T @ (y * misses))
    bound = -C * (xlogy(misses, misses) + xlogy(1 - misses, 1 - misses)).sum() - implied @ implied / 2
    at_zero = C * len(y) * np.log(2)
    return objective / at_zero, (objective - bound) / at_zero


def hinge_objective(X, y, alpha, coef, intercept):
    return np.maximum(1 - y * (X @ coef + intercept), 0).mean() + alpha * coef @ coef / 2
