"""X as the solvers see it: weighted and centred, without being densified and usually without a copy."""

from scipy.sparse import issparse

from thalweg.linear.arrays import Array, Matrix
from thalweg.linear.design.base import Design
from thalweg.linear.design.dense import DenseDesign
from thalweg.linear.design.sparse import SparseDesign

__all__ = ["DenseDesign", "Design", "SparseDesign", "make_design"]


def make_design(X: Matrix, weights: Array | None, centre: bool, sparse_format: str = "csr") -> Design:
    """`sparse_format` is the one in which the solver reads a sparse X fastest."""
    if issparse(X):
        return SparseDesign(X.asformat(sparse_format), weights, centre)
    return DenseDesign(X, weights, centre)
