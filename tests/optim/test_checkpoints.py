"""Checkpoints pass both ways with torch, resume bit for bit, and keep opening."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.optim.twins import DROP_INS, Twins, assert_identical, random_params, take_steps, through_a_file
from thalweg import optim

SETTINGS = {"SGD": {"momentum": 0.9, "dampening": 0.5}, "RMSprop": {"centered": True, "momentum": 0.5}}


@pytest.mark.parametrize("name", DROP_INS)
def test_both_ways_with_torch(backend, name):
    settings = SETTINGS.get(name, {})
    twins = Twins(name, partial(random_params, device=backend.device), lr=0.05, **settings).step(2)
    mine, theirs = (through_a_file(each.state_dict()) for each in (twins.ours, twins.reference))
    twins.ours, twins.reference = getattr(optim, name)(twins.mine), getattr(torch.optim, name)(twins.theirs)
    twins.ours.load_state_dict(theirs)
    twins.reference.load_state_dict(mine)
    twins.step(2).check()
    assert twins.ours.backends == {backend.name: 3}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("name", ["SGD", "AdamW"])
def test_half_precision_both_ways_with_torch(name, dtype):
    settings = {"momentum": 0.9} if name == "SGD" else {"eps": 1e-3, "betas": (0.9, 0.9)}
    twins = Twins(name, partial(random_params, dtype=dtype), lr=0.05, **settings).step(3)
    mine, theirs = (through_a_file(each.state_dict()) for each in (twins.ours, twins.reference))
    twins.ours.load_state_dict(theirs)
    twins.reference.load_state_dict(mine)
    twins.step(3).check(state=False, rtol=0.03, atol=0.02)


RESUMED = [
    ("SGD", torch.bfloat16, {}),
    ("SGD", torch.bfloat16, {"momentum": 0.9, "dampening": 0.5}),
    ("NAdam", torch.bfloat16, {}),
    ("AdamW", torch.float16, {"ema_decay": 0.9}),
    ("AdamW", torch.bfloat16, {"state_dtype": torch.float32, "stochastic_rounding": False}),
    ("AdamW", torch.float32, {"state_dtype": torch.bfloat16, "max_grad_norm": 0.5}),
    ("RMSprop", torch.float32, {"eps_inside_root": True, "eps": 0.1}),
    ("Lamb", torch.float32, {"trust": None, "lr": np.float64(0.01)}),
]


@pytest.mark.parametrize(("name", "dtype", "settings"), RESUMED, ids=str)
def test_a_resumed_run_is_the_unbroken_one(backend, name, dtype, settings):
    params = random_params(dtype=dtype, device=backend.device)
    unbroken = getattr(optim, name)(params, **settings)
    take_steps(unbroken, 2)
    copies, checkpoint = through_a_file([params, unbroken.state_dict()])
    resumed = getattr(optim, name)(copies)
    resumed.load_state_dict(checkpoint)
    assert_identical(resumed.state_dict()["state"], unbroken.state_dict()["state"])
    for optimizer in (unbroken, resumed):
        take_steps(optimizer, 2, seed=1)
    assert_identical((copies, resumed.state_dict()["state"]), (params, unbroken.state_dict()["state"]))


def test_our_settings_survive_a_checkpoint_from_torch():
    twins = Twins("AdamW").step()
    optimizer = optim.AdamW(twins.mine, max_grad_norm=0.1, ema_decay=0.5, state_dtype=torch.bfloat16)
    optimizer.load_state_dict(through_a_file(twins.reference.state_dict()))
    take_steps(optimizer, 1)
    state = optimizer.state[twins.mine[0]]
    assert optimizer.grad_norm > 0.1 and state["step"] == 2
    assert (state["exp_avg"].dtype, state["ema"].dtype) == (torch.bfloat16, torch.float32)


def test_the_users_load_hooks_see_what_they_would_in_torch():
    (param,) = random_params([(3,)], torch.bfloat16)
    optimizer, seen = optim.Adam([param], state_dtype=torch.float32), []
    take_steps(optimizer, 1)
    checkpoint = through_a_file(optimizer.state_dict())
    optimizer.register_load_state_dict_pre_hook(
        lambda _, saved: saved["state"][0].update(exp_avg=torch.ones(3) / 3)
    )
    optimizer.register_load_state_dict_post_hook(lambda each: seen.append(each.state[param]["exp_avg"]))
    optimizer.load_state_dict(checkpoint)
    assert_identical(seen, [torch.ones(3) / 3])


@pytest.mark.parametrize(("source", "problem"), [("Adamax", "exp_avg_sq"), ("SGD", "betas")])
def test_another_optimizers_checkpoint_is_an_error(source, problem):
    twins = Twins(source).step()
    optimizer = optim.Adam(twins.mine)
    optimizer.load_state_dict(twins.reference.state_dict())
    with pytest.raises((RuntimeError, ValueError), match=f"{problem}.*another optimizer"):
        optimizer.step()
    twins.check(state=False)


def test_a_later_format_is_refused():
    optimizer = optim.Lamb(random_params())
    checkpoint = optimizer.state_dict()
    checkpoint["param_groups"][0]["thalweg_format"] += 1
    with pytest.raises(ValueError, match="Upgrade Thalweg"):
        optimizer.load_state_dict(checkpoint)


STORED = torch.load(Path(__file__).with_name("checkpoints-format-1.pt"), weights_only=True)


@pytest.mark.parametrize("stored", STORED, ids=lambda stored: stored["label"])
def test_format_1_opens_whole(stored):
    """Each entry has weights and a checkpoint, then a gradient, and the weights after one more step."""
    param = stored["weights"].clone()
    optimizer = getattr(optim, stored["class"])([param])
    optimizer.load_state_dict(stored["checkpoint"])
    assert_identical(optimizer.state_dict()["state"], stored["checkpoint"]["state"])
    assert optimizer.state_dict()["param_groups"] == stored["checkpoint"]["param_groups"]
    if hasattr(optimizer, "train"):
        optimizer.train()
    param.grad = stored["gradient"]
    optimizer.step()
    torch.testing.assert_close(param, stored["next"])


def test_another_optimizers_checkpoint_is_refused_and_changes_nothing():
    twins, other = Twins("AdamW").step(2), Twins("SGD", momentum=0.9).step(2)
    with pytest.raises(ValueError, match="lacks 'step', so nothing was loaded"):
        twins.ours.load_state_dict(other.ours.state_dict())
    twins.step(2).check()
