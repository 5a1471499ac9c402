"""Linear models with scikit-learn's interface and objectives, which converge on unscaled data."""

from thalweg.linear.cross_validation import ElasticNetCV, LassoCV
from thalweg.linear.elastic_net import ElasticNet, Lasso, lasso_path
from thalweg.linear.logistic_regression import LogisticRegression

__all__ = ["ElasticNet", "ElasticNetCV", "Lasso", "LassoCV", "LogisticRegression", "lasso_path"]
