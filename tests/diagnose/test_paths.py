import numpy as np
import pytest
import torch
from scipy.optimize import rosen
from torch import nn

import thalweg
from thalweg.diagnose import watch_minimize
from thalweg.diagnose.record import MEASURES

VALLEY = "x^2 + 10y^2"


def test_a_path_gives_the_same_record_as_watching_torch():
    point = nn.ParameterDict({"x": torch.tensor(-200.0).double(), "y": torch.tensor(120.0).double()})
    optimizer = torch.optim.Adam(point.parameters(), lr=0.9)
    with thalweg.watch(optimizer, point) as run:
        for _ in range(104):
            optimizer.zero_grad()
            (loss := point.x**2 + 10 * point.y**2).backward()
            optimizer.step()
            run.log(loss)
    minimized = watch_minimize(VALLEY, [-200, 120], method="adam", options={"lr": 0.9, "maxiter": 104})
    compared = thalweg.compare(VALLEY, (-200, 120), {"adam": "adam(lr=0.9)"}, steps=104, target=1.0)
    count = len(run.record.samples)
    for record in (minimized.record, compared.record("adam")):
        assert record.tensors == run.record.tensors
        np.testing.assert_allclose(record.losses[:104], run.record.losses)
        for measure in MEASURES:
            np.testing.assert_allclose(record.table(measure)[:count], run.record.table(measure), rtol=1e-8)


@pytest.mark.parametrize(
    ("formula", "start", "method", "options", "kind"),
    [
        (VALLEY, [-200, 120], "adam", {"lr": 0.9}, "too-far"),
        ("x^2 + 100y^2", [-200, 120], "adam", {"lr": 0.9}, "too-far"),
        (VALLEY, [-200, 120], "sgd", {"lr": 0.11}, "unstable"),
        (VALLEY, [-2, 1], "adagrad", {"lr": 0.01}, "step-decayed"),
        (VALLEY, [-2, 1], "sgd", {"lr": 0.01, "schedule": lambda taken: 0.7**taken}, "step-decayed"),
        (VALLEY, [-2, 1], "adam", {"lr": 0.1, "eps": 1e5}, "eps-dominates"),
        ("x^2 + 10000y^2", [-2, 1], "sgd", {"lr": 9e-5}, "ill-conditioned"),
        ("(x+y)^2 + 100000(x-y)^2", [-2, 1], "momentum", {"lr": 4e-6}, "ill-conditioned"),
        ("x^2 + (y^2 - 1)^2", [1, 0], "sgd", {"lr": 0.01}, "saddle"),
    ],
)
def test_minimize_is_diagnosed_and_the_advice_confirmed(formula, start, method, options, kind):
    (finding,) = watch_minimize(formula, start, method=method, options={"maxiter": 300, **options}).diagnose()
    assert finding.kind == kind
    assert finding.proof.confirmed and finding.proof.after < finding.proof.before


def test_a_solver_that_is_done_in_a_few_steps_is_not_too_short():
    diagnosis = watch_minimize(lambda x: x @ x, np.arange(12.0)).diagnose()
    assert not diagnosis and not diagnosis.too_short


def test_compare_says_why_the_losers_lost():
    methods = {"adam": "adam(lr=0.9)", "momentum": "momentum(lr=0.012)", "sgd": "sgd(lr=0.11)"}
    comparison = thalweg.compare(VALLEY, (-200, 120), methods, steps=300)
    assert {name: found[0].kind for name, found in comparison.diagnoses.items()} == {
        "adam": "too-far",
        "sgd": "unstable",
    }
    proof = comparison.diagnoses["adam"][0].proof
    assert proof == (comparison["adam"].final, pytest.approx(comparison.rerun("adam", lr=9.0).final), True)
    for text in (str(comparison), comparison.to_html()):
        assert "Why adam lost (too-far)" in text and "Why sgd lost (unstable)" in text


def test_compare_explains_a_loser_on_a_model(digits):
    batches = list(zip(digits.images[:512].split(64), digits.labels[:512].split(64), strict=True))
    methods = {"slow": "torch.optim.Adam(lr=1e-5)", "good": "torch.optim.Adam(lr=1e-2)"}
    loss = nn.functional.cross_entropy
    comparison = thalweg.compare(
        digits.model(), methods=methods, loss=loss, batches=batches, steps=120, seeds=1
    )
    (finding,) = comparison.diagnoses["slow"]
    assert finding.kind == "too-far" and finding.proof.confirmed


def test_a_coordinate_that_is_solved_at_each_sweep_is_not_cut_off():
    diagnosis = watch_minimize(rosen, np.zeros(3), method="coordinate", options={"maxiter": 60}).diagnose()
    assert [finding.kind for finding in diagnosis] == ["ill-conditioned"]


@pytest.mark.parametrize(
    ("formula", "start", "lr"),
    [("cosh(x)", [20], 3), ("x ln x", [5], 3), ("exp(x) + exp(-x) + y^2", [5, 1], 3), ("x^10", [5], 3)],
)
def test_a_formula_thrown_to_nan_gets_a_rate_that_works(formula, start, lr):
    compared = thalweg.compare(formula, start, {"sgd": f"sgd(lr={lr})", "bfgs": "bfgs"})
    minimized = watch_minimize(formula, start, method="sgd", options={"lr": lr, "maxiter": 200})
    for diagnosis in (compared.diagnoses["sgd"], minimized.diagnose()):
        assert "batch" not in str(diagnosis) and "max_grad_norm" not in str(diagnosis)
        assert diagnosis[0].change["lr"] < lr
    assert compared.diagnoses["sgd"][0].proof.after < 0.1 * minimized.result.path_values[0]


def test_a_minimize_that_overflows_after_one_step_gets_a_rate_that_works():
    run = watch_minimize("x^10", [5], method="sgd", options={"lr": 3, "maxiter": 200})
    assert run.diagnose()[0].proof.after < 0.1 * run.result.path_values[0]


def test_a_variable_that_starts_at_its_best_is_no_fault():
    run = watch_minimize("x^3 - 3x + y^2", [2, 0], method="adam", options={"lr": 0.05, "maxiter": 300})
    assert not run.diagnose()
