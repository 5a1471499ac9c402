"""Linear models with scikit-learn's interface and objectives, which converge on unscaled data."""

from thalweg.linear.closed_form import LinearRegression, Ridge
from thalweg.linear.cross_validation import ElasticNetCV, LassoCV
from thalweg.linear.elastic_net import ElasticNet, Lasso, lasso_path
from thalweg.linear.logistic_regression import LogisticRegression
from thalweg.linear.sgd import SGDClassifier, SGDRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
    "SGDClassifier",
    "SGDRegressor",
    "lasso_path",
]
