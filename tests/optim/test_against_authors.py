"""The classes that torch lacks, step for step against other packages."""

import copy
from functools import partial

import lion_pytorch
import pytest
import pytorch_optimizer
import schedulefree
import torch

from benchmarks.peers import timm_optimizer
from tests.optim.twins import Twins, assert_identical, random_params, take_steps, through_a_file
from thalweg import optim, rules

make = partial(random_params, dtype=torch.float64)
TIGHT = {"state": False, "rtol": 1e-9, "atol": 1e-12}


@pytest.mark.parametrize("settings", [{}, {"lr": 0.01, "betas": (0.8, 0.9), "weight_decay": 0.5}], ids=str)
def test_lion(settings):
    twins = Twins("Lion", make, lion_pytorch.Lion, **settings).step(20).check(**TIGHT)
    torch.testing.assert_close(
        *(each.state_dict()["state"][0]["exp_avg"] for each in (twins.ours, twins.reference))
    )


@pytest.mark.parametrize(
    "settings",
    [
        {"always_adapt": True},
        {"always_adapt": False, "lr": 0.1, "momentum": 0.9, "nesterov": True},
        {"always_adapt": False, "weight_decay": 0.01, "momentum": 0.9, "dampening": 0.2},
        {"always_adapt": True, "lr": 0.001, "weight_decay": 0.1, "trust_clip": True},
    ],
    ids=str,
)
def test_lars(settings):
    Twins(
        "Lars", lambda: [*make(), torch.zeros(3, dtype=torch.float64)], timm_optimizer("Lars"), **settings
    ).step(20).check(**TIGHT)


@pytest.mark.parametrize("warmup", [None, 12])
def test_ademamix(warmup):
    """Against pytorch-optimizer, whose warm-up lacks the 1e-8 that the authors add inside a logarithm."""
    reference = partial(pytorch_optimizer.AdEMAMix, weight_decouple=True, t_alpha_beta3=warmup)
    ours = {"alpha_warmup": warmup, "beta3_warmup": warmup}
    twins = Twins(
        "AdEMAMix", make, reference, ours, lr=0.01, alpha=5.0, betas=(0.9, 0.99, 0.98), weight_decay=0.1
    )
    twins.step(20).check(
        state=False, **({"rtol": 0, "atol": 1e-7} if warmup else {"rtol": 1e-9, "atol": 1e-12})
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"lr": 0.05, "weight_decay": 0.1, "warmup_steps": 5, "r": 0.5, "weight_lr_power": 1.0}],
    ids=str,
)
def test_schedule_free(settings):
    twins = Twins("ScheduleFreeAdamW", make, schedulefree.AdamWScheduleFree, **settings)
    for _ in range(3):
        twins.both(lambda _, optimizer: optimizer.train())
        twins.step(6).check(**TIGHT)
        twins.both(lambda _, optimizer: optimizer.eval())
        twins.check(**TIGHT)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64], ids=str)
@pytest.mark.parametrize("cls", [optim.ScheduleFreeAdamW, optim.from_rule(rules.nesterov_lookahead)])
def test_evaluating_and_saving_do_not_change_the_run(cls, dtype):
    params = random_params(dtype=dtype)
    unbroken = cls(params, lr=0.1)
    take_steps(unbroken, 3)
    paused = copy.deepcopy(unbroken)
    paused.eval()
    paused.eval()
    with pytest.raises(RuntimeError, match=r"Call optimizer.train\(\)"):
        paused.step()
    copies, checkpoint = through_a_file([paused.param_groups[0]["params"], paused.state_dict()])
    assert not torch.equal(copies[0], params[0])
    resumed = cls(copies)
    resumed.load_state_dict(checkpoint)
    resumed.train()
    for optimizer in (unbroken, resumed):
        take_steps(optimizer, 3, seed=1)
    assert_identical(copies, params)


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_modes_lose_no_weights_that_are_listed_twice_or_swapped_out():
    params = random_params()
    optimizer = optim.ScheduleFreeAdamW([*params, params[0]], lr=0.1, ema_decay=0.5)
    take_steps(optimizer, 3)
    before = copy.deepcopy(params)
    for change in (optimizer.eval, optimizer.train):
        with optimizer.averaged(), pytest.raises(RuntimeError, match="averaged"):
            change()
        change()
    assert_identical(params, before)


def test_only_a_rule_with_a_readout_has_modes():
    """Trainer and Accelerate call these on any optimizer that has them."""
    assert not hasattr(optim.Lion, "eval") and not hasattr(optim.AdamW, "train")
