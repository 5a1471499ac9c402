import json

import pytest
import torch
from typer.testing import CliRunner

from thalweg.cli import app

QUICK = ["speed", "--model", "mlp", "--seconds", "0", "--optimizer", "adamw", "--optimizer", "Lamb"]


def test_json():
    found = json.loads(CliRunner().invoke(app, [*QUICK, "--json"]).stdout)
    adamw, lamb = found["cells"]
    assert set(adamw["peers"]) == {"default", "foreach", "fused"} and lamb["speedup"] is None
    assert found["geometric_mean"] == pytest.approx(min(adamw["peers"].values()) / adamw["ours"])


def test_table():
    output = CliRunner().invoke(app, QUICK).stdout
    assert "AdamW" in output and "not in torch" in output and "Geometric mean" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "gpt2"], "Did you mean 'gpt-2'"),
        (["--device", "cuda:99"], "no device"),
        (["--device", "x"], "no device"),
    ],
)
def test_bad_arguments(arguments, message):
    result = CliRunner().invoke(app, ["speed", *arguments])
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.gpu
def test_on_a_card():
    found = json.loads(CliRunner().invoke(app, [*QUICK, "--json", "--device", "cuda"]).stdout)
    assert torch.cuda.get_device_name() in found["machine"] and "fused" in found["cells"][0]["peers"]
