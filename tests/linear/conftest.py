import warnings

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _a_warning_is_a_failure():
    with warnings.catch_warnings(action="error"):
        yield


@pytest.fixture
def make_table():
    """Correlated columns, half of whose cells are zero, in units that span `decades`."""

    def make(rows, features, seed=0, decades=0):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1)) + 1
        X[rng.random(X.shape) < 0.5] = 0
        y = X[:, :5] @ rng.normal(size=min(features, 5)) + rng.normal(size=rows) + 3
        return X * 10 ** rng.uniform(-decades / 2, decades / 2, features), y

    return make
