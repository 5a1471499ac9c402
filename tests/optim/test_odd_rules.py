"""Rules of shapes that no built-in one has, against the function called directly."""

import numpy as np
import pytest
import torch

from thalweg import WEIGHTS, Buffer, Scalar, optim, rule
from thalweg.kernels.stepper import Stepper
from thalweg.ops import maximum, norm, total, where


@rule()
def ignores_the_gradient(w, g, s, t, *, rates=[0.1, 0.2]):  # noqa: B006
    return +w * (1 - rates[1])


@rule(before=Buffer(), after=Buffer(eight_bit="signed"), last=Buffer(eight_bit="signed"))
def keeps_copies(w, g, s, t):
    s.before, s.last = w, g
    s.after = w = w - g / 8
    return w - g / norm(g)


@rule(rate=Buffer(eight_bit="signed"))
def fills_a_buffer(w, g, s, t, *, lr=0.25):
    w, s.rate = w - s.rate * g, lr
    return w


@rule(rose=Buffer(), late=Scalar())
def keeps_flags(w, g, s, t):
    step = where(s.rose, g, 2 * g) * s.late + total(g > 0) / 1000
    s.rose, s.late = g > 0, (t > 1) & ~(norm(g) < 1)
    return w - step


@rule(m=Buffer(wide=True), size=Scalar())
def works_in_place(w, g, s, t):
    s.m *= 0.9
    s.m += g
    w -= s.m / norm(s.m)
    s.size = norm(w)
    return w / maximum(s.size / 10, 1)


@pytest.mark.parametrize("state_dtype", [None, torch.int8], ids=str)
@pytest.mark.parametrize(
    "odd", [ignores_the_gradient, keeps_copies, fills_a_buffer, keeps_flags, works_in_place], ids=repr
)
def test_the_weights_keep_their_precision(backend, odd, state_dtype):
    param = torch.randn(300, device=backend.device)
    optimizer = optim.from_rule(odd)([param], state_dtype=state_dtype)
    expected = param.double().numpy(force=True)
    state = odd.start(expected)
    for t in (1, 2, 3):
        param.grad = torch.randn_like(param)
        optimizer.step()
        expected = odd(expected, param.grad.double().numpy(force=True), state, t)
    np.testing.assert_allclose(param.numpy(force=True), expected, atol=1e-5)
    assert optimizer.backends == {backend.name: 1}


def through_the_state(w, g, s, t):
    s.before = w
    w -= g
    return w


def through_a_variable(w, g, s, t):
    step = g
    step *= 2
    return w - step - g


@pytest.mark.parametrize("function", [through_the_state, through_a_variable])
def test_changing_in_place_what_has_two_names_is_refused(function):
    """On arrays both names would change, and in a kernel only one."""
    with pytest.raises(TypeError, match=rf"(?s){function.__name__}.*changed in place"):
        optim.from_rule(rule(before=Buffer(WEIGHTS))(function))


def test_a_readout_that_works_in_place_leaves_the_weights_alone():
    def halved(w, s):
        w /= 2
        return w

    weights = np.ones((1, 3))
    stepper = Stepper(rule(readout=halved)(lambda w, g, s, t: w - g), weights)
    assert (stepper.readout() == 0.5).all() and (weights == 1).all()
