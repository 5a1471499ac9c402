"""A rule as a user writes it: its mistakes, its checks, and all the places where it works."""

import itertools
import math
import subprocess
import sys

import numpy as np
import pytest
import torch

import thalweg
from thalweg import Buffer, Scalar, optim, rule
from thalweg.authoring.checking import BrokenContract
from thalweg.linear import SGDRegressor
from thalweg.ops import sqrt
from thalweg.rules import RULES


@rule(m=Buffer(), v=Buffer())
def belief(w, g, s, t, *, lr=1e-2, beta=0.9, eps=1e-8):
    s.m = beta * s.m + (1 - beta) * g
    s.v = 0.99 * s.v + 0.01 * (g - s.m) ** 2
    return w - lr * s.m / (sqrt(s.v / (1 - 0.99**t)) + eps)


def test_one_function_trains_minimizes_competes_and_fits(tmp_path):
    (param,) = params = [torch.tensor([3.0, -2.0], dtype=torch.float64, requires_grad=True)]
    optimizer = optim.from_rule(belief)(params, 0.1)
    for _ in range(5):
        optimizer.zero_grad()
        (param[0] ** 2 + 10 * param[1] ** 2).backward()
        optimizer.step()
    found = thalweg.minimize(
        "x^2 + 10y^2", [3, -2], method=belief, options={"lr": 0.1, "maxiter": 5}, path=True
    )
    np.testing.assert_allclose(found.path[5], param.detach(), rtol=1e-12)
    assert optimizer.backends == {"numba": 1}

    comparison = thalweg.compare("x^2 + 10y^2", start=(3, -2), methods=[belief, "sgd"])
    comparison.save(tmp_path / "page.html")
    assert "belief" in str(comparison) and "0.99" in (tmp_path / "page.html").read_text()

    x = np.random.default_rng(0).standard_normal((400, 2))
    fitted = SGDRegressor(rule=belief, penalty=None, random_state=0).fit(x, x @ [2, -1])
    np.testing.assert_allclose(fitted.coef_, [2, -1], atol=0.05)


def test_the_plain_repl():
    typed = """
from thalweg import rule, Buffer, check_rule
@rule(v=Buffer())
def heavy(w, g, s, t, *, lr=0.1):
    s.v = 0.9 * s.v + g
    return w - lr * s.v

@rule()
def wrong(w, g, s, t):
    return w - g if g > 0 else w

check_rule(heavy)
import pickle, torch, thalweg.optim
print(type(pickle.loads(pickle.dumps(thalweg.optim.from_rule(heavy)([torch.ones(1)])))).__name__)
check_rule(wrong)
"""
    result = subprocess.run([sys.executable, "-i"], input=typed, capture_output=True, text=True)
    assert "heavy keeps the contract" in result.stdout and "its torch class" in result.stdout
    assert "Heavy" in result.stdout
    assert "In the rule wrong (<" in result.stderr and "line 3" in result.stderr


def branching(w, g, s, t, *, lr=0.1):
    return w - lr * g if g > 0 else w


def comparing_an_option(w, g, s, t, *, lr=0.1):
    return w - g if lr > 0.5 else w


def using_math(w, g, s, t):
    return w - g / math.sqrt(t)


def undeclared(w, g, s, t):
    return w - s.velocity


def using_torch(w, g, s, t):
    return w - torch.sign(g)


def using_a_method(w, g, s, t):
    return w - g.sqrt()


def using_numpy(w, g, s, t):
    return w - np.tanh(g)


def using_max(w, g, s, t):
    return w - max(g, 0)


def negating_a_number(w, g, s, t):
    return w - g * ~(t > 5)


def elements_in_a_scalar(w, g, s, t):
    s.size = abs(g)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (branching, "Use where"),
        (comparing_an_option, "`if option:` alone"),
        (using_math, "thalweg.ops"),
        (undeclared, r"velocity=Buffer\(\)"),
        (using_torch, "not tensors"),
        (using_a_method, "no .sqrt"),
        (using_numpy, "np.tanh"),
        (using_max, "maximum and minimum"),
        (negating_a_number, "Turn the comparison round"),
        (elements_in_a_scalar, r"Use Buffer\(\)"),
    ],
)
def test_a_mistake_is_shown_at_its_line(function, advice):
    line = function.__code__.co_firstlineno + 1
    with pytest.raises(
        TypeError, match=rf"(?s)test_own_rules.py, line {line}\):\n    (return|s\.size).*{advice}"
    ):
        optim.from_rule(rule(size=Scalar())(function))


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: rule(branching), r"Write @rule\(\)"),
        (lambda: rule()(lambda w, g, *, lr=1: w), r"\(w, g, s, t\)"),
        (lambda: rule()(lambda w, g, s, t, *, lr: w), "'lr' needs a default"),
        (lambda: rule(m=0.0)(branching), r"Buffer\(\) or Scalar\(\)"),
        (lambda: rule(step=Buffer())(branching), "reserved"),
        (lambda: rule()(lambda w, g, s, t, *, fused=True: w), "reserved"),
        (lambda: rule(m=Buffer("rate"))(branching), "no option"),
        (lambda: rule(m=Scalar(thalweg.WEIGHTS))(branching), "must be a Buffer"),
        (lambda: optim.from_rule(branching), "@rule"),
        (lambda: thalweg.kernel_source("adam"), "needs a rule"),
        (lambda: optim.from_rule(rule()(lambda w, g, s, t: None)), "return the new weights"),
    ],
)
def test_a_bad_declaration(declare, message):
    with pytest.raises(TypeError, match=message):
        declare()


def test_numpys_own_functions_work_where_a_rule_has_the_operation():
    @rule()
    def rooted(w, g, s, t, *, lr=0.1):
        return w - np.float64(2) * lr * g / np.sqrt(np.maximum(np.abs(g), np.exp(-t)))

    assert len(thalweg.check_rule(rooted).passed) >= 5


def test_a_numpy_number_may_stand_on_either_side_of_a_comparison():
    @rule()
    def banded(w, g, s, t):
        return w - g * (np.float64(1) > g) * (np.float64(-1) <= g) * (np.float64(4) >= t)

    assert len(thalweg.check_rule(banded).passed) >= 5


@pytest.mark.parametrize("name", ["lamb", "lion", "schedule_free_adamw"])
def test_built_in_rules_pass_the_check(name):
    assert "keeps the contract" in repr(thalweg.check_rule(RULES[name], lr=0.01))


def test_the_check_catches_hidden_state_and_division_by_zero():
    counter = itertools.count(1)
    with pytest.raises(BrokenContract, match="keep all that changes in `s`"):
        thalweg.check_rule(rule()(lambda w, g, s, t: w - g / next(counter)))
    with pytest.raises(BrokenContract, match="a zero gradient gives NaN"):
        thalweg.check_rule(rule()(lambda w, g, s, t: w - 0.1 * g / abs(g)))


@pytest.mark.parametrize(
    ("language", "sign"), [("numba", "def sweep"), ("triton", "@triton.jit"), ("javascript", "Math.sqrt")]
)
def test_the_kernel_can_be_shown(language, sign):
    source = thalweg.kernel_source(belief, language)
    assert sign in source and "0.99" in source
    assert not any(name in source.lower() for name in ("belief", *RULES))


def test_state_that_only_the_readout_touches():
    @rule(lead=Buffer(0.5), readout=lambda w, s, **_: w - s.lead)
    def leading(w, g, s, t, *, momentum=0.0):
        if momentum:
            s.lead = momentum * s.lead + g
        return w - 0.1 * g

    assert len(thalweg.check_rule(leading).passed) >= 5
