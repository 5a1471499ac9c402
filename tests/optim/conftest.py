import os
from typing import NamedTuple

import pytest
import torch


class Backend(NamedTuple):
    name: str
    device: str


@pytest.fixture(
    params=[
        pytest.param(Backend("numba", "cpu"), id="numba"),
        pytest.param(Backend("arrays", "cpu"), id="arrays"),
        pytest.param(Backend("triton", "cpu"), id="interpreter", marks=pytest.mark.triton),
        pytest.param(Backend("triton", "cuda"), id="cuda", marks=pytest.mark.gpu),
    ]
)
def backend(request, monkeypatch):
    """Runs the test on every back end."""
    if request.param == ("triton", "cpu") and not os.environ.get("TRITON_INTERPRET"):
        pytest.skip("Triton compiles for the card in this process")
    if request.param.device == "cpu" and request.param.name != "numba":
        monkeypatch.setenv("THALWEG_BACKEND", request.param.name)
    return request.param


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def float64_by_default():
    """torch then keeps per-tensor state in float64 too, so that a comparison can be tight."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)
