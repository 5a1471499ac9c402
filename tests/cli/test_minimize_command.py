import json

import pytest
from typer.testing import CliRunner

from thalweg.cli import app


def run(*arguments):
    return CliRunner().invoke(app, ["minimize", *arguments], catch_exceptions=False)


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_a_start_with_a_minus_sign():
    result = run("(x - 1)^2 + 10(y + 2)^2 + 3", "--start", "-200,120")
    assert result.exit_code == 0
    assert result.stdout.startswith("minimum at x = 1, y = -2, value 3\n")


def test_a_formula_with_a_minus_sign_as_json():
    report = strict(run("-xe^-x", "--start", "-0.5", "--method", "newton", "--json").stdout)
    assert (report["success"], report["variables"], report["method"]) == (True, ["x"], "newton")
    assert report["x"] == pytest.approx([1])


def test_bounds_and_the_default_start():
    assert strict(run("x^2 + y", "--bounds", "-1:1,-2:", "--json").stdout)["x"] == pytest.approx(
        [0, -2], abs=1e-7
    )


def test_a_rule_takes_the_learning_rate():
    report = strict(run("x^2", "--method", "sgd", "--lr", "0.25", "--maxiter", "2", "--json").stdout)
    assert report["x"] == [0.25]


def test_no_minimum_is_status_1_and_still_strict_json():
    result = run("ln x", "--start", "-1", "--json")
    report = strict(result.stdout)
    assert (result.exit_code, report["success"], report["fun"]) == (1, False, None)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["x^2 +"], "formula ends"),
        (["7"], "constant"),
        (["x + y", "--start", "1"], "each variable (x, y)"),
        (["x^2", "--start", "one"], "not a number"),
        (["x^2", "--start", "nan"], "--start must be finite"),
        (["x^2", "--bounds", "2:1"], '--bounds: no number lies within "2:1"'),
        (["x^2", "--bounds", "1"], "LOW:HIGH"),
        (["x^2", "--method", "simplex"], "simplex"),
        (["x^2", "--lr", "0.1"], "--method adam"),
    ],
)
def test_bad_input_gets_a_message(arguments, words):
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["x^2", "--method", "adam", "--maxiter", "3"], "Raise --maxiter, or try another --lr."),
        (["x^2", "--method", "sgd", "--lr", "5"], "Lower --lr (it is 5)"),
        (["abs(x - y) + sqrt(abs(x))", "--start", "2,3"], "Smooth it."),
    ],
)
def test_advice_is_what_the_command_can_follow(arguments, advice):
    assert advice in run(*arguments).stdout
    assert advice in strict(run(*arguments, "--json").stdout)["message"]
