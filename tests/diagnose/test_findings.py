import math

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

import thalweg
from thalweg import optim
from thalweg.diagnose.optimizers import plain_settings, stability_limit


def valley(w):
    return w[0] ** 2 + 10 * w[1] ** 2


def kinds(diagnosis):
    return [finding.kind for finding in diagnosis]


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (torch.optim.SGD, {"lr": 0.3}),
        (torch.optim.SGD, {"lr": 0.05, "momentum": 0.9}),
        (torch.optim.Adagrad, {"lr": 0.05}),
        (torch.optim.Adadelta, {}),
        (torch.optim.RMSprop, {"lr": 2e-3}),
        (torch.optim.Adafactor, {"lr": 0.05}),
        (optim.AdamW, {"lr": 5e-3, "max_grad_norm": 0.2}),
        (optim.Lamb, {"lr": 0.02}),
        (optim.Lion, {"lr": 2e-3}),
        (optim.AdamW, {"lr": 5e-3, "state_dtype": torch.int8}),
    ],
)
def test_a_healthy_run_gets_no_finding(digits, kind, settings):
    model = digits.model(0, nn.BatchNorm1d(48))
    optimizer = kind(model.parameters(), **settings)
    run = digits.watched(model, optimizer, scheduler=optim.Warmup(optimizer, 10, "cosine", total_steps=150))
    diagnosis = run.diagnose(lambda: digits.loss(model))
    assert not diagnosis and not diagnosis.too_short
    assert "no fault found" in str(diagnosis)


@pytest.mark.parametrize("seed", range(6))
def test_noise_from_batches_of_one_is_not_instability(seed):
    torch.manual_seed(seed)
    model, truth = nn.Linear(5, 1), torch.randn(5)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    with thalweg.watch(optimizer, model) as run:
        for x in torch.randn(200, 5):
            optimizer.zero_grad()
            loss = (model(x) - x @ truth - 0.3 * torch.randn(())).square().sum()
            loss.backward()
            optimizer.step()
            run.log(loss)
    assert not run.diagnose()


def test_a_bad_batch_is_not_instability(digits):
    model = digits.model()
    optimizer, factors = (
        torch.optim.Adam(model.parameters(), lr=3e-3),
        iter([1, 1, 1, 4, *[1] * 95, 50, *[1] * 50]),
    )
    with thalweg.watch(optimizer, model) as run:
        digits.loop(model, optimizer, 150, lambda loss: run.log(loss * next(factors)))
    assert not run.diagnose()


def test_a_short_run_is_told_so(descend):
    for steps in (0, 1, 30):
        diagnosis = descend(valley, [-200, 120], torch.optim.Adam, steps, lr=0.9)[0].diagnose()
        assert diagnosis.too_short and not diagnosis
        assert "too short to judge" in str(diagnosis)


@pytest.mark.parametrize("sign", [1, -1])
def test_too_far_is_the_surveys_case(descend, sign):
    def diagnose(start):
        return descend(lambda w: sign * valley(w), start, torch.optim.Adam, 300, lr=0.9, maximize=sign < 0)[
            0
        ].diagnose()

    (finding,) = diagnose([-200, 120])
    assert (finding.kind, finding.change) == ("too-far", {"lr": 9.0})
    assert finding.tensors == ("group 0, tensor 0",)
    assert 0.5 < finding.numbers["step / lr"] <= 1
    for part in ("1. too-far:", "Where: group 0", "Numbers: ", "Change: Raise lr from 0.9 to 9."):
        assert part in str(diagnose([-200, 120]))
    assert not diagnose([-7.5, 2.5])


@pytest.mark.parametrize(
    ("settings", "limit"),
    [({}, 2), ({"momentum": 0.9}, 3.8), ({"momentum": 0.9, "nesterov": True}, 3.8 / 2.8)],
)
def test_unstable_begins_at_each_optimizers_own_limit(descend, settings, limit):
    below, above = (
        descend(valley, [3, 1], torch.optim.SGD, 300, lr=share * limit / 20, **settings)[0]
        for share in (0.95, 1.05)
    )
    assert not below.diagnose()
    (finding,) = above.diagnose()
    assert finding.kind == "unstable"
    assert finding.numbers["stability limit"] == pytest.approx(20 / 1.05)
    assert 20 / 1.05 < finding.numbers["curvature"] <= 20.001
    assert finding.change["lr"] < limit / 20


def test_adams_limit_is_38():
    assert stability_limit(plain_settings(torch.optim.Adam([torch.ones(1)]).defaults)) == pytest.approx(38)


def test_a_blow_up_is_put_before_the_nan_that_it_causes_even_in_a_short_run(descend):
    diagnosis = descend(lambda w: (w**4).sum(), [3, 1], torch.optim.SGD, 12, lr=1.0)[0].diagnose()
    assert kinds(diagnosis) == ["unstable", "non-finite"]
    assert diagnosis[0].change == diagnosis[1].change


@pytest.mark.parametrize("when", [150, 192])
def test_a_rate_that_rises_too_high_late_in_the_run(digits, when):
    model = digits.model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    run = digits.watched(model, optimizer, 200, scheduler=lr_scheduler.MultiStepLR(optimizer, [when], 200))
    assert kinds(run.diagnose()) == ["unstable"]


def test_needs_warmup_goes_once_the_advice_is_taken(digits):
    def diagnose(warmup_steps):
        model = digits.model()
        optimizer = torch.optim.RMSprop(model.parameters(), lr=0.015)
        return digits.watched(
            model, optimizer, 200, scheduler=optim.Warmup(optimizer, warmup_steps), batch=64
        ).diagnose()

    (finding,) = diagnose(0)
    assert finding.kind == "needs-warmup" and finding.numbers["at step"] < 10
    assert not diagnose(**finding.change)


def test_step_decayed_by_a_schedule_or_an_accumulator(digits, descend):
    model = digits.model()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    (finding,) = digits.watched(
        model, optimizer, scheduler=lr_scheduler.ExponentialLR(optimizer, 0.8)
    ).diagnose()
    assert (finding.kind, finding.change) == ("step-decayed", {"decay_steps": 150})
    (finding,) = descend(valley, [-2, 1], torch.optim.Adagrad, 500, lr=0.01)[0].diagnose()
    assert finding.kind == "step-decayed" and "accumulator" in finding.summary
    (finding,) = descend(valley, [-2, 1], torch.optim.SGD, 60, lr=0.0)[0].diagnose()
    assert finding.kind == "step-decayed" and "was 0" in finding.summary


def test_eps_dominates_only_where_the_gradient_began_small(descend):
    (finding,) = descend(lambda w: 1e-12 * valley(w), [2, 1], torch.optim.Adam, 100, lr=0.1)[0].diagnose()
    assert finding.kind == "eps-dominates" and finding.change["eps"] < 1e-12
    assert not descend(lambda w: 1e-12 * valley(w), [2, 1], torch.optim.Adam, 100, lr=0.1, **finding.change)[
        0
    ].diagnose()
    assert not descend(valley, [2, 1], torch.optim.Adam, 900, lr=0.1)[0].diagnose()


def test_lost_to_rounding_unless_the_rounding_is_random(digits):
    def diagnose(kind, lr, *between):
        model = digits.model(0, *between).bfloat16()
        return digits.watched(model, kind(model.parameters(), lr=lr), 80).diagnose()

    (finding,) = diagnose(torch.optim.AdamW, 2e-5)
    assert (finding.kind, finding.change) == ("lost-to-rounding", {"dtype": "float32"})
    assert "lost-to-rounding" not in kinds(diagnose(optim.AdamW, 2e-5))
    assert diagnose(torch.optim.AdamW, 1e-3, nn.LayerNorm(48))[0].tensors == ("1.weight",)


def test_never_moves_names_what_is_missing_or_cut_off(digits):
    model = digits.model()
    (finding,) = digits.watched(model, torch.optim.Adam(model[2].parameters(), lr=0.03)).diagnose()
    assert (finding.kind, finding.tensors) == ("never-moves", ("0.weight", "0.bias"))
    assert "not in the optimizer" in finding.summary
    model = digits.model()
    model[1].register_forward_hook(lambda module, inputs, output: output.detach())
    (finding,) = digits.watched(model, torch.optim.Adam(model.parameters(), lr=0.03)).diagnose()
    assert (finding.kind, finding.tensors) == ("never-moves", ("0.weight", "0.bias"))
    assert "no gradient" in finding.summary


def test_a_frozen_layer_and_another_optimizers_layer_are_no_fault(digits):
    model = digits.model()
    model[0].requires_grad_(False)
    assert not digits.watched(model, torch.optim.Adam(model.parameters(), lr=0.1)).diagnose()
    model = digits.model()
    mine, other = (torch.optim.Adam(model[at].parameters(), lr=0.01) for at in (0, 2))
    assert not digits.watched(model, mine, tamper=lambda step: other.step()).diagnose()


def test_always_clipped_inside_or_outside_the_optimizer(digits):
    model = digits.model()
    (inside,) = digits.watched(model, optim.SGD(model.parameters(), lr=0.2, max_grad_norm=0.01)).diagnose()
    assert inside.kind == "always-clipped" and inside.numbers["usual norm"] > 0.1
    model = digits.model()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    run = digits.watched(
        model, optimizer, tamper=lambda step: nn.utils.clip_grad_norm_(model.parameters(), 0.01)
    )
    (outside,) = run.diagnose()
    assert outside.kind == "always-clipped" and outside.numbers["limit"] == 0.01
    assert inside.change == outside.change == {"max_grad_norm": 0.1}


@pytest.mark.parametrize("step", [3, 111])
def test_non_finite_says_where_and_when_it_began(digits, step):
    def diagnose(kind, **settings):
        model = digits.model()

        def poison(now):
            if now == step:
                model[0].bias.grad[5] = math.nan

        return digits.watched(model, kind(model.parameters(), lr=0.01, **settings), tamper=poison).diagnose()

    (finding,) = diagnose(torch.optim.Adam)
    assert (finding.kind, finding.tensors, finding.numbers["began at step"]) == (
        "non-finite",
        ("0.bias",),
        step,
    )
    assert not diagnose(optim.Adam, max_grad_norm=10.0)


def test_float16_adam_is_told_to_widen_its_weights(digits):
    model = digits.model().half()
    finding = digits.watched(model, torch.optim.Adam(model.parameters()), 5).diagnose()[0]
    assert (finding.kind, finding.change) == ("non-finite", {"dtype": "float32"})


def test_ill_conditioned_with_eigenvalues_by_lanczos(descend):
    turn = torch.linalg.qr(torch.randn(80, 80, dtype=torch.float64, generator=torch.manual_seed(0)))[0]
    curvatures = torch.cat([torch.ones(1), torch.linspace(2000, 1e4, 79)]).double()
    start = (turn.T @ torch.ones(80).double()).tolist()
    run, closure = descend(lambda w: curvatures @ (turn @ w) ** 2 / 2, start, torch.optim.SGD, 200, lr=1e-4)
    assert "ill-conditioned" not in kinds(run.diagnose())
    (finding,) = run.diagnose(closure)
    assert (finding.kind, finding.change) == ("ill-conditioned", {"momentum": 0.9})
    assert finding.numbers["highest eigenvalue"] == pytest.approx(1e4, rel=1e-2)
    assert finding.numbers["lowest eigenvalue"] == pytest.approx(1, rel=1e-2)


def test_a_network_that_starts_at_zero_is_at_a_saddle():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(8, 6, bias=False), nn.Tanh(), nn.Linear(6, 2, bias=False)).double()
    x = torch.randn(50, 8).double()

    def loss_at(first, second):
        return (torch.tanh(x @ first.T) @ second.T - x[:, :2]).square().mean()

    weights = tuple(nn.init.zeros_(each) for each in model.parameters())
    optimizer = torch.optim.SGD(weights, lr=0.1)
    with thalweg.watch(optimizer, model) as run:
        for _ in range(60):
            optimizer.zero_grad()
            (loss := loss_at(*weights)).backward()
            optimizer.step()
            run.log(loss)
    (finding,) = run.diagnose(lambda: loss_at(*weights))
    flat = torch.autograd.functional.hessian(
        lambda w: loss_at(w[:48].view(6, 8), w[48:].view(2, 6)), torch.zeros(60).double()
    )
    assert finding.kind == "saddle"
    assert finding.numbers["lowest eigenvalue"] == pytest.approx(np.linalg.eigvalsh(flat)[0], rel=1e-2)
    assert not any(each.any() for each in weights)


@pytest.mark.parametrize("batch", [64, 1024])
def test_adam_at_its_default_rate_is_not_too_far(digits, batch):
    model = digits.model()
    assert not digits.watched(model, torch.optim.Adam(model.parameters()), 300, batch=batch).diagnose()


def test_a_higher_rate_is_not_advised_during_a_warm_up_or_on_a_bottomless_loss(digits, descend):
    model = digits.model()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    diagnosis = digits.watched(model, optimizer, 100, scheduler=optim.Warmup(optimizer, 10_000)).diagnose()
    assert not diagnosis and "still warming up" in str(diagnosis)
    assert not descend(lambda w: -valley(w), [1, 1], torch.optim.Adam, 300, lr=0.1)[0].diagnose()


def test_steps_that_kill_the_network_are_unstable_though_the_loss_hardly_rises(digits):
    model = digits.model()
    (finding,) = digits.watched(model, torch.optim.SGD(model.parameters(), lr=2, momentum=0.9)).diagnose()
    assert (finding.kind, finding.change) == ("unstable", {"lr": 0.2})


def test_a_loop_that_never_steps_is_told_so():
    with thalweg.watch(torch.optim.SGD([torch.ones(1, requires_grad=True)])) as run:
        for _ in range(100):
            run.log(1.0)
    assert "never stepped" in str(run.diagnose())


@pytest.mark.parametrize("fused", [False, True])
def test_overflows_that_a_loss_scaler_skips_are_no_fault(digits, fused):
    model, scaler = digits.model(), torch.amp.GradScaler("cpu", init_scale=2.0**127, backoff_factor=2.0**-20)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, fused=fused)
    with thalweg.watch(optimizer, model) as run:
        for _ in range(60):
            optimizer.zero_grad()
            scaler.scale(loss := 1e4 * digits.loss(model)).backward()
            scaler.step(optimizer)
            scaler.update()
            run.log(loss)
    assert scaler.get_scale() < 2.0**127 and not run.diagnose()


def large_regression(kind, lr, logs):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.ReLU(), torch.nn.Linear(16, 1))
    x, optimizer = 10 * torch.randn(64, 8), kind(model.parameters(), lr=lr)
    with thalweg.watch(optimizer, model) as run:
        for _ in range(100):
            optimizer.zero_grad()
            (loss := (model(x) - x.sum(1, keepdim=True)).square().mean()).backward()
            optimizer.step()
            if logs:
                run.log(loss)
    return run.diagnose(), loss.item()


@pytest.mark.parametrize("lr", [0.1, 1.0, 10.0])
def test_the_rate_advised_after_a_blow_up_trains(lr):
    advised = large_regression(torch.optim.SGD, lr, True)[0][0].change["lr"]
    assert large_regression(torch.optim.SGD, advised, True)[1] < 10


@pytest.mark.parametrize("kind", [torch.optim.SGD, torch.optim.RAdam])
def test_a_blow_up_is_seen_without_a_loss(kind):
    assert not large_regression(kind, 1e-3, False)[0]
    found = large_regression(kind, 0.1, False)[0]
    assert found[0].kind == "unstable" and all(each.change["lr"] < 0.1 for each in found)
