"""What a new process compiles."""

import os
import subprocess
import sys

FIT = """
import sys
import numpy as np
from numba.core import event
with event.install_recorder("numba:compile") as recorder:
    from thalweg import linear
    X = np.random.default_rng(0).normal(size=(40, 3))
    for model in ({}):
        assert model.fit(X, X[:, 0]).score(X, X[:, 0]) > 0.9
assert "torch" not in sys.modules
functions = {{each.data["dispatcher"].py_func for _, each in recorder.buffer}}
print(*(f"{{f.__module__}}.{{f.__name__}}" for f in functions if f.__module__.startswith("thalweg")))
"""


def compiled_by(models, **environment):
    command = [sys.executable, "-c", FIT.format(models)]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def test_only_what_a_fit_needs_is_compiled_and_only_once(tmp_path):
    first = compiled_by("linear.SGDRegressor(rule='adam'),", NUMBA_CACHE_DIR=str(tmp_path))
    assert "dense_epoch" in first
    assert not any(word in first for word in ("sparse", "lasso", "logistic", "solvers"))
    assert compiled_by("linear.SGDRegressor(rule='adam'),", NUMBA_CACHE_DIR=str(tmp_path)).strip() == ""
    assert "dense_epoch" in compiled_by("linear.SGDRegressor(),", NUMBA_CACHE_DIR=str(tmp_path))


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file/cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert "dense_epoch" in compiled_by("linear.Ridge(), linear.SGDRegressor()", **nowhere)


def test_a_truncated_cache_is_compiled_again_and_mended(tmp_path):
    def fit():
        return compiled_by("linear.SGDRegressor(),", NUMBA_CACHE_DIR=str(tmp_path))

    fit()
    for pattern, size in (("*.nbi", 0), ("*.nbc", 100)):
        for file in tmp_path.rglob(pattern):
            os.truncate(file, size)
        assert "dense_epoch" in fit()
    assert fit().strip() == ""
