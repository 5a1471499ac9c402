import os
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

# Triton reads this when it is first imported, which any test that makes an optimizer may cause.
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"

_HAS_TRITON = find_spec("triton") is not None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs an NVIDIA GPU")
    if item.get_closest_marker("triton") and not _HAS_TRITON:
        pytest.skip("needs Triton")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which is not part of the repository."""
    folder = os.environ.get("THALWEG_DATA")
    if not folder:
        pytest.skip("set THALWEG_DATA to the folder of public data sets")
    return Path(folder)
