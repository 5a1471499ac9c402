"""Each case of the linear benchmark: its data, its target, and every side's best way to solve it.

A side is a function from a tolerance to a result. All sides get the same X, in the layout that the
peers prefer, so none of them pays for a conversion. Peers are imported only when they run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy import sparse
from sklearn import linear_model

from benchmarks import linear_data as data
from benchmarks.linear_measures import hinge_objective, lasso_measures, logistic_measures
from thalweg import linear

OURS = "Thalweg"
_MANY = 100_000


@dataclass
class Contest:
    X: object
    sides: dict[str, Callable]
    measure: Callable
    """From a result to its objectives and gaps; the gaps are None for a fixed amount of work."""


def _adelie(X, family, alphas, tol, **options):
    import adelie

    state = adelie.grpnet(
        adelie.matrix.sparse(X) if sparse.issparse(X) else X,
        family(adelie.glm),
        lmda_path=np.asarray(alphas),
        early_exit=False,
        progress_bar=False,
        tol=tol**2,
        # Its default lets a loose tolerance run for a minute.
        irls_max_iters=30,
        **options,
    )
    if state.betas.shape[0] < len(alphas):
        return np.zeros((X.shape[1], len(alphas))), np.zeros(len(alphas))
    return state.betas.toarray().T, state.intercepts


def _fitted(model, X, y):
    model.fit(X, y)
    return np.reshape(model.coef_, (-1, 1)), np.ravel(model.intercept_)


def single_lasso(X, y, divisor):
    alpha = np.abs(X.T @ (y - y.mean())).max() / len(y) / divisor

    def sklearn(tol, **options):
        # The dense tables are centred already, so fitting in place leaves them as they are.
        return _fitted(linear_model.Lasso(alpha, tol=tol, max_iter=_MANY, copy_X=False, **options), X, y)

    def lars(_):
        coef = linear_model.lars_path(
            X, y, alpha_min=alpha, method="lasso", max_iter=_MANY, return_path=False, Gram=_gram(X)
        )[2]
        return coef[:, None], np.zeros(1)

    def skglm(tol):
        from skglm import Lasso

        return _fitted(Lasso(alpha, tol=tol, max_iter=1000), X, y)

    def celer(tol):
        from celer import Lasso

        return _fitted(Lasso(alpha, tol=tol, max_iter=1000), X, y)

    sides = {OURS: lambda tol: _fitted(linear.Lasso(alpha, tol=tol), X, y)}
    if not sparse.issparse(X):
        sides["lars_path"] = lars
    if _gram(X):
        sides["scikit-learn, Gram"] = partial(sklearn, precompute=True)
    sides |= {"skglm": skglm, "celer": celer, "scikit-learn": sklearn}
    sides["adelie"] = partial(_adelie, X, lambda glm: glm.gaussian(y), [alpha])
    return Contest(X, sides, lambda result: lasso_measures(X, y, np.array([alpha]), *result))


def _gram(X):
    return "auto" if X.shape[0] > X.shape[1] and not sparse.issparse(X) else None


def lasso_path(X, y):
    """100 points down to a hundredth of the largest useful alpha, with no intercept, as in `lasso_path`."""
    alphas = np.abs(X.T @ y).max() / len(y) * np.geomspace(1, 0.01, 100)

    def lars(_):
        knots, _, coefs = linear_model.lars_path(
            X, y, alpha_min=alphas[-1], method="lasso", max_iter=_MANY, Gram=_gram(X)
        )
        used, path = np.flatnonzero(coefs.any(axis=1)), np.zeros((X.shape[1], len(alphas)))
        path[used] = [np.interp(-alphas, -knots, coefs[j]) for j in used]
        return path

    def skglm(tol):
        from skglm import Lasso

        return Lasso(tol=tol, max_iter=1000, fit_intercept=False).path(X, y, alphas)[1]

    def celer(tol):
        from celer import celer_path

        return celer_path(X, y, "lasso", alphas=alphas, tol=tol, max_iter=1000, prune=True)[1]

    sides = {OURS: lambda tol: linear.lasso_path(X, y, alphas=alphas, tol=tol)[1]}
    if not sparse.issparse(X):
        sides["lars_path"] = lars
    sides |= {
        "adelie": lambda tol: _adelie(X, lambda glm: glm.gaussian(y), alphas, tol, intercept=False)[0],
        "celer": celer,
        "skglm": skglm,
        "scikit-learn": lambda tol: linear_model.lasso_path(
            X, y, alphas=alphas, tol=tol, max_iter=_MANY, copy_X=False
        )[1],
    }
    return Contest(X, sides, lambda coefs: lasso_measures(X, y, alphas, coefs))


def logistic(X, y):
    y = np.where(y > 0, 1, -1)
    by_column = X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)

    def sklearn(tol, **options):
        return _fitted(linear_model.LogisticRegression(tol=tol, max_iter=10_000, **options), X, y)

    def skglm(tol):
        from skglm import SparseLogisticRegression

        return _fitted(
            SparseLogisticRegression(1 / len(y), l1_ratio=0.0, tol=tol, max_iter=100), by_column, y
        )

    def adelie(tol):
        return _adelie(
            by_column,
            lambda glm: glm.binomial((y + 1) / 2),
            [1 / len(y)],
            tol / 1000,
            alpha=0,
            irls_tol=tol**2,
        )

    solvers = ["newton-cg", "lbfgs"] if sparse.issparse(X) else ["newton-cholesky", "newton-cg", "lbfgs"]
    sides = {OURS: lambda tol: _fitted(linear.LogisticRegression(tol=tol), X, y)}
    sides |= {f"scikit-learn, {solver}": partial(sklearn, solver=solver) for solver in solvers}
    # liblinear penalises the intercept, less so the more it is scaled.
    sides["scikit-learn, liblinear"] = partial(sklearn, solver="liblinear", intercept_scaling=100)
    sides |= {"skglm": skglm, "adelie": adelie}
    return Contest(X, sides, lambda result: logistic_measures(X, y, 1.0, result[0][:, 0], result[1][0]))


def sgd_epoch(X, y):
    y = np.where(y > np.mean(y), 1, -1)
    sides = {
        name: lambda _, library=library: _fitted(
            library.SGDClassifier(max_iter=1, tol=None, random_state=0), X, y
        )
        for name, library in ((OURS, linear), ("scikit-learn", linear_model))
    }
    return Contest(
        X, sides, lambda result: (hinge_objective(X, y, 1e-4, result[0][:, 0], result[1][0]), None)
    )


@dataclass
class Case:
    title: str
    target: float
    table: str
    contest: Callable

    def build(self, folder, scale=1):
        return self.contest(*_table(self.table, folder, scale))


def _for_lasso(X, y):
    return X.tocsc() if sparse.issparse(X) else np.asfortranarray(data.standardised(X)), y - y.mean()


def _by_row(X, y):
    return X.sorted_indices() if sparse.issparse(X) else np.ascontiguousarray(data.standardised(X)), y


_TABLES = {
    "golub": lambda folder, k: _for_lasso(*data.enlarged(*data.golub(folder), k)),
    "sms": lambda folder, k: _for_lasso(*data.enlarged(*data.sms(folder), k)),
    "wide": lambda _, k: _for_lasso(*data.correlated(500, 10_000 * k)),
    "tall": lambda _, k: _for_lasso(*data.correlated(20_000 * k, 200)),
    "german": lambda folder, k: _by_row(*data.enlarged(*data.german(folder), k)),
    "sms rows": lambda folder, k: _by_row(*data.enlarged(*data.sms(folder), k)),
    "correlated": lambda _, k: _by_row(*data.correlated(50_000 * k, 100, correlation=0.9)),
    "dense": lambda _, k: _by_row(*data.correlated(100_000 * k, 100)),
    "words": lambda _, k: _by_row(*data.bag_of_words(200_000 * k, 50_000)),
}


@lru_cache(maxsize=2)
def _table(name, folder, scale):
    return _TABLES[name](folder, scale)


CASES = {}
for _name, _title, _single, _path in [
    ("golub", "Golub", 6, 3),
    ("sms", "SMS tf-idf", 1.5, 7),
    ("wide", "500 × 10,000", 2, 8),
    ("tall", "20,000 × 200", 1, 1),
]:
    for _divisor in (10, 100):
        _contest = partial(single_lasso, divisor=_divisor)
        CASES[f"{_name}-{_divisor}"] = Case(
            f"Lasso, {_title}, alpha_max/{_divisor}", _single, _name, _contest
        )
    CASES[f"{_name}-path"] = Case(f"Lasso path, {_title}", _path, _name, lasso_path)
CASES |= {
    "logistic-german": Case("Logistic, German credit", 2, "german", logistic),
    "logistic-sms": Case("Logistic, SMS tf-idf", 3.5, "sms rows", logistic),
    "logistic-tall": Case("Logistic, 50,000 × 100", 4, "correlated", logistic),
    "sgd-dense": Case("SGD epoch, 100,000 × 100", 5, "dense", sgd_epoch),
    "sgd-sparse": Case("SGD epoch, 200,000 × 50,000 sparse", 4, "words", sgd_epoch),
    "sgd-sms": Case("SGD epoch, SMS tf-idf", 4, "sms rows", sgd_epoch),
}
