"""From a file to a fitted, explained and saved linear model: what `thalweg fit` and `predict` run."""

from thalweg.linear.tabular.dataset import Dataset, load_dataset
from thalweg.linear.tabular.fitting import Fit, fit_dataset
from thalweg.linear.tabular.model import TableModel
from thalweg.linear.tabular.predicting import Predictions, predict_file

__all__ = ["Dataset", "Fit", "Predictions", "TableModel", "fit_dataset", "load_dataset", "predict_file"]
