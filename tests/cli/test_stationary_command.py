import json

import pytest
from typer.testing import CliRunner

from thalweg.cli import app


def run(*arguments):
    return CliRunner().invoke(app, ["stationary", *arguments], catch_exceptions=False)


def test_a_formula_with_a_minus_sign_in_words():
    assert run("-(x^2 + y^2 - 1)^2", "--time-limit", "300").stdout.splitlines() == [
        "-(x^2 + y^2 - 1)^2",
        "Solved exactly: 1 stationary point and 1 curve of stationary points. The list is complete.",
        "",
        "minimum at x = 0, y = 0, value -1",
        "    eigenvalues 4, 4; the Hessian is positive definite",
        "curve of maxima: x^2 + y^2 = 1, value 0",
        "    no value anywhere is higher",
        "",
        "The function is neither convex nor concave.",
    ]


def test_json_is_strict_where_there_is_no_hessian():
    report = json.loads(run("|x^2 - 2|", "--json", "--time-limit", "300").stdout, parse_constant=pytest.fail)
    assert (report["method"], report["complete"], report["convex"]) == ("exact", True, False)
    assert [(p["x"], p["value"], p["eigenvalues"], p["kind"]) for p in report["points"]] == [
        ([0], 2, [-2], "maximum")
    ]
    assert [(p["exact"], p["eigenvalues"]) for p in report["corners"]] == [
        (["-sqrt(2)"], [None]),
        (["sqrt(2)"], [None]),
    ]


def test_a_mistake_is_shown_without_a_traceback():
    result = run("x^2 +* y")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.splitlines()[1:] == ["    x^2 +* y", "         ^"]
