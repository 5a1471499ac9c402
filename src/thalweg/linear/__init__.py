"""Linear models with scikit-learn's interface and objectives, which converge on unscaled data."""

from typing import TYPE_CHECKING

from thalweg.lazy import lazy_names

if TYPE_CHECKING:
    from thalweg.linear.closed_form import LinearRegression as LinearRegression
    from thalweg.linear.closed_form import Ridge as Ridge
    from thalweg.linear.cross_validation import ElasticNetCV as ElasticNetCV
    from thalweg.linear.cross_validation import LassoCV as LassoCV
    from thalweg.linear.elastic_net import ElasticNet as ElasticNet
    from thalweg.linear.elastic_net import Lasso as Lasso
    from thalweg.linear.elastic_net import lasso_path as lasso_path
    from thalweg.linear.logistic_regression import LogisticRegression as LogisticRegression
    from thalweg.linear.sgd import SGDClassifier as SGDClassifier
    from thalweg.linear.sgd import SGDRegressor as SGDRegressor

# `thalweg predict` needs neither scikit-learn nor Numba, whose import would be most of its time.
_HOMES = {
    "ElasticNet": "elastic_net:",
    "ElasticNetCV": "cross_validation:",
    "Lasso": "elastic_net:",
    "LassoCV": "cross_validation:",
    "LinearRegression": "closed_form:",
    "LogisticRegression": "logistic_regression:",
    "Ridge": "closed_form:",
    "SGDClassifier": "sgd:",
    "SGDRegressor": "sgd:",
    "lasso_path": "elastic_net:",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_names(__name__, _HOMES)
