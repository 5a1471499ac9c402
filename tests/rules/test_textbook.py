"""Reference values on x² + 10y², computed independently in 60-digit arithmetic."""

import numpy as np
import pytest

from thalweg import rules
from thalweg.kernels.stepper import Stepper

FAR = (-200, 120)
RMSPROP = {"lr": 1, "alpha": 0.9, "eps": 1e-6}
ADAM = {"lr": 0.9, "eps": 1e-6}

# rule, start, options, steps, the point reached, the first step within 1% of the start's distance
REFERENCES = [
    (rules.sgd, FAR, {"lr": 0.08}, 10, (-34.98024575, 0.7255941120), 26),
    (rules.momentum, FAR, {"lr": 0.012}, 10, (-39.63528444, 34.01946769), 72),
    (rules.sgd, FAR, {"lr": 0.012, "momentum": 0.9}, 10, (-39.63528444, 34.01946769), 72),
    (rules.nesterov_lookahead, FAR, {"lr": 0.01}, 10, (-67.70166943, -4.852604379), 38),
    (rules.nesterov, FAR, {"lr": 0.01}, 10, (-52.62971870, 6.163288280), 37),
    (rules.adagrad, (-2, 1), {"lr": 0.01, "eps": 1e-6}, 10, (-1.950034391, 0.9502823451), None),
    (rules.adadelta, FAR, {"rho": 0.9, "eps": 1e-6}, 10, (-199.9662503, 119.9662515), None),
    (rules.rmsprop, FAR, {**RMSPROP, "eps_inside_root": True}, 400, (0.5113495007, 0.4999614148), 222),
    (rules.rmsprop, FAR, RMSPROP, 400, (0.5113508157, 0.4999613644), 222),
    (rules.adam, (-7.5, 2.5), ADAM, 10, (0.5263584442, -0.5200652087), 72),
    (rules.adam, FAR, ADAM, 300, (-25.30542933, 1.137719423), 507),
]
CURVATURE = np.array([2.0, 20.0])


def called_directly(rule, start, options):
    w = np.array(start, float)
    state = rule.start(w, **options)
    for t in range(1, 3001):
        w = rule(w, CURVATURE * w, state, t, **options)
        yield rule.report(w, state, **options)


def fused(rule, start, options):
    w = np.array([start], float)
    stepper = Stepper(rule, w, **options)
    for _ in range(3000):
        stepper.step(CURVATURE * w)
        yield stepper.readout()[0]


@pytest.mark.parametrize("run", [called_directly, fused])
@pytest.mark.parametrize(("rule", "start", "options", "steps", "point", "arrival"), REFERENCES, ids=str)
def test_reference_values(run, rule, start, options, steps, point, arrival):
    path = np.array(list(run(rule, start, options)))
    np.testing.assert_allclose(path[steps - 1], point, rtol=1e-9)
    near = np.flatnonzero(np.hypot(*path.T) <= 0.01 * np.hypot(*start))
    assert (near[0] + 1 if len(near) else None) == arrival
