"""Every rule on every back end, against the rule called directly on NumPy arrays in float64."""

import numpy as np
import pytest
import torch

from tests.optim.twins import give_gradients, random_params
from thalweg import optim, rules
from thalweg.rules import RULES, Buffer, Scalar, rule
from thalweg.rules.ops import clamp, norm, sign, total, where


@rule(previous=Buffer(1.0), same=Buffer("start"), anchor=Buffer(rules.WEIGHTS), length=Scalar(2.0))
def awkward(w, g, s, t, *, lr=0.1, start=0.5):
    """Needs a state's old value after a sum, three passes, and each kind of operation."""
    old, s.previous = s.previous, g
    centred = g - total(g) / (1 + total(g * 0 + 1))
    s.length = 0.5 * s.length + norm(centred + old)
    bent = where((g > 0) & ~(w >= 1) | (t == 2), sign(centred), abs(old) ** 1.5) + (w <= s.anchor) * s.same
    return w - lr * clamp(bent, -2, 2) / (1 + s.length) * (-0.5) ** t - (2 - t) * 1e-3 * old**3


CASES = [(each, {}) for each in (*RULES.values(), awkward)] + [
    (rules.sgd, {"momentum": 0.8, "dampening": 0.3, "weight_decay": 0.1}),
    (rules.rmsprop, {"centered": True, "momentum": 0.5, "eps_inside_root": True, "eps": 0.1}),
    (rules.lamb, {"trust": None, "bias_correction": False}),
    (rules.lamb, {"trust": (0.01, 0.5), "bias_correction": "lr"}),
    (rules.lamb, {"always_adapt": False, "weight_decay": 0.0}),
]
TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-6}


@pytest.mark.parametrize("dtype", TOLERANCES, ids=str)
@pytest.mark.parametrize(("tested", "options"), CASES, ids=str)
def test_the_kernel_is_the_rule(backend, tested, options, dtype, float64_by_default):
    options = {"lr": 0.05, **options}
    params = random_params([(3, 4), (), (0,), (1100,)], dtype, backend.device)
    optimizer = optim.from_rule(tested)(params, **options)
    weights = [param.detach().double().cpu().numpy().copy() for param in params]
    states = [tested.start(w, **options) for w in weights]
    for t in range(1, 8 if backend.name == "numba" else 4):
        give_gradients(params)
        optimizer.step()
        for index, param in enumerate(params):
            weights[index] = tested(
                weights[index], param.grad.double().cpu().numpy(), states[index], t, **options
            )

    assert optimizer.backends == {backend.name: len(params)}
    tolerance = {"rtol": 10 * TOLERANCES[dtype], "atol": TOLERANCES[dtype]}
    for param, w, state in zip(params, weights, states, strict=True):
        np.testing.assert_allclose(param.detach().cpu(), w, **tolerance)
        for name in optimizer.state[param].keys() - {"step"}:
            np.testing.assert_allclose(optimizer.state[param][name].cpu(), getattr(state, name), **tolerance)


@pytest.mark.parametrize("tested", RULES.values(), ids=str)
def test_a_rate_of_zero_and_a_zero_gradient_change_nothing(backend, tested):
    """Distributed checkpoints make state with such a step."""
    params = [*random_params([(40,)], device=backend.device), torch.zeros(3, device=backend.device)]
    before = [param.detach().clone() for param in params]
    for param in params:
        param.grad = torch.zeros_like(param)
    optim.from_rule(tested)(params, lr=0.0).step()
    assert all(map(torch.equal, params, before))


def test_centred_rmsprop_survives_a_constant_gradient(backend):
    param = torch.zeros(200, device=backend.device)
    param.grad = torch.rand_like(param) + 0.5
    optimizer = optim.RMSprop([param], centered=True, alpha=0.3)
    for _ in range(30):
        optimizer.step()
    assert param.isfinite().all() and (param < 0).all()


def test_moments_never_become_subnormal(backend):
    param = torch.ones(20, device=backend.device)
    optimizer = optim.SGD([param], momentum=1e-10)
    for size in (1.0, 0.0, 0.0, 0.0):
        param.grad = torch.full_like(param, size)
        optimizer.step()
    assert (optimizer.state[param]["momentum_buffer"] > 0).all()
    optimizer.step()
    assert (optimizer.state[param]["momentum_buffer"] == 0).all()


def test_nan_spreads_as_in_torch(backend):
    param = torch.ones(40, device=backend.device)
    param.grad = torch.ones_like(param)
    param.grad[7] = torch.nan
    optimizer = optim.Adamax([param])
    optimizer.step()
    for tensor in (param, optimizer.state[param]["exp_inf"]):
        assert tensor.isnan().nonzero().tolist() == [[7]]
