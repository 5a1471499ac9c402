import copy
import warnings
from functools import partial

import pytest
import torch
from torch.nn.utils import clip_grad_norm_

from tests.optim.twins import DROP_INS, Twins, assert_identical, give_gradients, random_params, take_steps
from thalweg import optim


@pytest.mark.parametrize("name", [*DROP_INS, "Lamb"])
def test_clipping_and_averaging_give_torchs_result(backend, name):
    make = partial(random_params, [(5, 7), (1100,), ()], device=backend.device)
    extras = {"max_grad_norm": 40.0, "ema_decay": 0.8}
    twins = Twins(name, make, optim.Lamb if name == "Lamb" else None, extras, lr=0.05)
    averages = [param.detach().clone() for param in twins.theirs]
    for scale in (10, 0.1, 3):
        give_gradients(*twins.sides)
        gradients = [param.grad.mul_(scale).clone() for param in twins.mine]
        for param in twins.theirs:
            param.grad *= scale
        norm = clip_grad_norm_(twins.theirs, 40.0)
        twins.step(new_gradients=False).check(state=False)
        torch._foreach_lerp_(averages, [param.detach() for param in twins.theirs], 0.2)
        torch.testing.assert_close(twins.ours.grad_norm, norm)
        assert_identical([param.grad for param in twins.mine], gradients)
    torch.testing.assert_close([twins.ours.state[param]["ema"] for param in twins.mine], averages)
    assert twins.ours.backends == {backend.name: 3}


def test_the_norm_covers_every_group_dtype_and_back_end():
    def make():
        odd = [
            torch.randn(6, 2)[:, 0],
            torch.randn(4, dtype=torch.complex64),
            torch.randn(9, dtype=torch.float64),
        ]
        return [*odd, *random_params()]

    def groups(params):
        return [{"params": params[:4], "momentum": 0.9}, {"params": params[4:], "lr": 0.5}]

    twins = Twins("SGD", make)
    twins.ours, twins.reference = (
        optim.SGD(groups(twins.mine), max_grad_norm=1),
        torch.optim.SGD(groups(twins.theirs)),
    )
    for missing in (5, 3, 4):
        give_gradients(*twins.sides)
        twins.mine[missing].grad = twins.theirs[missing].grad = None
        norm = clip_grad_norm_(twins.theirs, 1)
        twins.step(new_gradients=False).check()
        assert float(twins.ours.grad_norm) == pytest.approx(float(norm))


def test_the_limit_may_change_between_steps():
    param = torch.zeros(4)
    param.grad = torch.ones(4)
    optimizer = optim.SGD([param], lr=1)
    for limit, moved in [(None, 1), (1.0, 0.5), (0.5, 0.25), (float("inf"), 1), (None, 1)]:
        optimizer.param_groups[0]["max_grad_norm"] = limit
        param.zero_()
        optimizer.step()
        assert param.tolist() == pytest.approx([-moved] * 4)


@pytest.mark.parametrize("poison", [torch.nan, torch.inf])
@pytest.mark.parametrize("name", ["NAdam", "Lamb"])
def test_a_norm_that_is_not_finite_skips_the_step(backend, name, poison):
    params = random_params(device=backend.device)
    optimizer = getattr(optim, name)(params, max_grad_norm=1.0, ema_decay=0.9)
    take_steps(optimizer, 1)
    before = copy.deepcopy((params, optimizer.state_dict()["state"]))
    params[1].grad[3] = poison
    with warnings.catch_warnings(record=True, action="always") as caught:
        optimizer.step()
        optimizer.step()
        assert optimizer.skipped_steps == 2
    assert sum("step was skipped" in str(each.message) for each in caught) == 1
    assert not optimizer.grad_norm.isfinite()
    assert_identical((params, optimizer.state_dict()["state"]), before)
    take_steps(optimizer, 1)
    assert optimizer.state[params[0]]["step"] == 2 and optimizer.skipped_steps == 2


@pytest.mark.filterwarnings("ignore:The gradient's norm")
def test_a_skipped_first_step_leaves_the_next_one_first():
    twins = Twins("SGD", ours_only={"max_grad_norm": 1e9}, momentum=0.9, dampening=0.5)
    for param in twins.mine:
        param.grad = torch.full_like(param, torch.nan)
    twins.ours.step()
    twins.step(2).check()


def test_both_are_off_by_default():
    optimizer = optim.AdamW(random_params())
    take_steps(optimizer, 1)
    assert optimizer.grad_norm is None and optimizer.skipped_steps == 0
    with pytest.raises(RuntimeError, match="ema_decay"), optimizer.averaged():
        pass


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_the_average_is_swapped_in_and_out(dtype):
    params = random_params(dtype=dtype)
    optimizer = optim.SGD(params, lr=0.5, ema_decay=0.5)
    take_steps(optimizer, 3)
    before = copy.deepcopy((params, optimizer.state_dict()["state"]))
    with pytest.raises(RuntimeError, match="cannot step"), optimizer.averaged():
        assert_identical([p.detach() for p in params], [optimizer.state[p]["ema"].to(dtype) for p in params])
        assert not torch.equal(params[0], before[0][0])
        optimizer.step()
    assert_identical((params, optimizer.state_dict()["state"]), before)
    optimizer.step()


def test_a_long_average_of_constant_weights_does_not_drift():
    param = torch.rand(100) + 0.5
    param.grad = torch.zeros_like(param)
    optimizer = optim.SGD([param], ema_decay=0.9999)
    for _ in range(2000):
        optimizer.step()
    assert torch.equal(optimizer.state[param]["ema"], param)


def test_a_new_group_takes_the_limit_that_was_loaded():
    params = random_params()
    optimizer = optim.SGD(params[:1])
    optimizer.load_state_dict(optim.SGD(params[:1], max_grad_norm=2.0).state_dict())
    optimizer.add_param_group({"params": params[1:]})
    assert optimizer.param_groups[1]["max_grad_norm"] == 2.0
