import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which is not part of the repository."""
    folder = os.environ.get("THALWEG_DATA")
    if not folder:
        pytest.skip("set THALWEG_DATA to the folder of public data sets")
    return Path(folder)
