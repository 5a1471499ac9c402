"""What only a card can show. The `backend` fixture runs the rest of the suite on one as well."""

import copy
import subprocess
import sys
from functools import partial

import pytest
import torch

from tests.optim.twins import Twins, assert_identical, give_gradients, no_waiting, random_params, take_steps
from thalweg import optim

on_card = partial(random_params, [(300, 300), (5000,), (7,)], device="cuda")
EXTRAS = {"max_grad_norm": 1.0, "ema_decay": 0.9}


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["SGD", "AdamW", "NAdam", "Lamb"])
def test_a_step_never_makes_the_host_wait(name):
    params = on_card()
    optimizer = getattr(optim, name)(params, **EXTRAS)
    take_steps(optimizer, 1)
    with no_waiting():
        for step in range(5):
            for param in params:
                param.grad = torch.randn_like(param)
            optimizer.param_groups[0]["lr"] = 0.01 if step < 3 else torch.full((), 0.02, device="cuda")
            optimizer.step()
            norm = optimizer.grad_norm
    assert norm.is_cuda and optimizer.backends == {"triton": 3}


@pytest.mark.gpu
def test_gradients_that_move_while_the_host_runs_ahead():
    twins = Twins("AdamW", on_card, lr=0.01).step()
    gradients = [[torch.randn_like(param) for param in twins.mine] for _ in range(50)]
    for params, optimizer in ((twins.mine, twins.ours), (twins.theirs, twins.reference)):
        torch.cuda._sleep(200_000_000)
        for step, each in enumerate(gradients):
            optimizer.param_groups[0]["lr"] = 0.01 / (1 + step)
            for param, gradient in zip(params, each, strict=True):
                param.grad = gradient.clone() if step % 2 else gradient
            optimizer.step()
    twins.check()


@pytest.mark.gpu
def test_a_side_stream():
    twins, side = Twins("AdamW", on_card, lr=0.1).step(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(200_000_000)
        for param in (*twins.mine, *twins.theirs):
            param.grad.fill_(3)
        twins.step(new_gradients=False)
    side.synchronize()
    twins.check()


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["AdamW", "Lamb"])
def test_graph_replay_with_a_tensor_rate_and_eager_steps_between(name):
    params, rate = on_card(), torch.tensor(0.01, device="cuda")
    optimizer = getattr(optim, name)(params, lr=rate, capturable=True, **EXTRAS)
    take_steps(optimizer, 2)
    eager = copy.deepcopy(optimizer)
    twins, static = eager.param_groups[0]["params"], [param.grad for param in params]
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        optimizer.step()
    for step in range(6):
        for each in (rate, eager.param_groups[0]["lr"]):
            each.fill_(0.01 * (1 + step))
        give_gradients(params, twins)
        if step in (2, 4):
            optimizer.step()
        else:
            torch._foreach_copy_(static, [param.grad for param in params])
            graph.replay()
        eager.step()
        assert_identical(params, twins)


@pytest.mark.gpu
def test_norms_are_the_same_on_every_run():
    def run():
        torch.manual_seed(0)
        params = random_params([(3000, 3000)], device="cuda")
        take_steps(optim.Lamb(params, max_grad_norm=1.0), 3)
        return params

    assert_identical(run(), run())


@pytest.mark.gpu
def test_more_than_two_to_the_31_elements():
    count = 2**31 + 1100
    if torch.cuda.mem_get_info()[0] < 9 * count:
        pytest.skip("needs 20 GB on the card")
    param = torch.zeros(count, device="cuda")
    param.grad = torch.ones_like(param)
    optimizer = optim.SGD([param], lr=0.5, max_grad_norm=1e9)
    optimizer.step()
    assert [float(each) for each in param.aminmax()] == [-0.5, -0.5]
    assert float(optimizer.grad_norm) == pytest.approx(count**0.5)


@pytest.mark.gpu
def test_peak_memory_is_the_state_and_the_tables():
    params = random_params([(4096, 4096)], device="cuda")
    give_gradients(params)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    optim.Lamb(params, max_grad_norm=1.0).step()
    assert torch.cuda.max_memory_allocated() - before < 2.02 * params[0].nbytes


@pytest.mark.gpu
def test_a_model_on_several_devices():
    devices = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    twins = Twins(
        "AdamW", lambda: [torch.randn(2000).to(each) for each in devices], ours_only={"max_grad_norm": 1.0}
    )
    for _ in range(3):
        give_gradients(*twins.sides)
        torch.nn.utils.clip_grad_norm_(twins.theirs, 1.0)
        twins.step(new_gradients=False).check()
    assert twins.ours.backends == {"numba": 1, "triton": len(devices) - 1}


WITHOUT_TRITON = """
import os, sys, warnings
os.environ.update(THALWEG_BACKEND="triton", TRITON_INTERPRET="0")
import torch
from thalweg import optim
params = [torch.zeros(5), torch.zeros(5, dtype=torch.float64)]
optimizer = optim.SGD(params, lr=1, momentum=0.5, dampening=0.5)
if sys.argv[1] == "missing":
    sys.modules["triton"] = None
with warnings.catch_warnings(record=True, action="always") as caught:
    for step in range(2):
        for param in params:
            param.grad = torch.ones_like(param)
        optimizer.step()
count = sum("cannot run Triton" in str(each.message) for each in caught)
print(count, optimizer.backends, params[0].tolist())
"""


@pytest.mark.parametrize("how", ["missing", "cannot launch"])
def test_without_triton_one_warning_and_the_right_step(how):
    """Outside its interpreter, Triton has no way to run on the CPU."""
    if how == "cannot launch" and torch.cuda.is_available():
        pytest.skip("Triton would hand the card a host address")
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_TRITON, how], text=True)
    assert output.strip() == f"1 {{'arrays': 2}} {[-2.0] * 5}"


def test_any_other_device_runs_the_plan_as_operations():
    """The meta device stands for those with no kernel. It holds no values, so any host wait would raise."""
    params = [torch.zeros(3, 4, device="meta", dtype=dtype) for dtype in (torch.float32, torch.bfloat16)]
    optimizer = optim.Lamb(params, lr=torch.zeros((), device="meta"), ema_decay=0.9)
    for _ in range(2):
        for param in params:
            param.grad = torch.ones_like(param)
        optimizer.step()
    assert optimizer.backends == {"arrays": 2} and optimizer.state[params[0]]["exp_avg"].is_meta
