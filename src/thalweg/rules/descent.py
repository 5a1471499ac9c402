"""Gradient descent, with and without momentum."""

from typing import Any

from thalweg.rules.decay import penalized
from thalweg.rules.language import Buffer, State, rule
from thalweg.rules.ops import Value, where
from thalweg.rules.options import NonNegative


def with_momentum(g: Value, s: State, t: Value, momentum: Value, dampening: Value, nesterov: bool) -> Value:
    """The direction that torch's SGD takes, with its decaying sum of gradients in `s.b`."""
    if not momentum:
        return g
    # The first gradient enters whole.
    share = where(t == 1, 1, 1 - dampening) if dampening else 1
    s.b = momentum * s.b + share * g
    return g + momentum * s.b if nesterov else s.b


@rule(b=Buffer(eight_bit="signed"))
def sgd(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-3,
    momentum: NonNegative = 0.0,
    dampening: Value = 0.0,
    weight_decay: NonNegative = 0.0,
    nesterov: bool = False,
) -> Value:
    """Step against the gradient, or against a decaying sum of gradients, as torch does.

    Choose it as the baseline, or when there is no memory for state.
    Robbins and Monro (1951), "A Stochastic Approximation Method".

    >>> sgd(1.0, 2.0, sgd.start(1.0), 1, lr=0.25)
    0.5
    """
    return w - lr * with_momentum(penalized(g, w, weight_decay), s, t, momentum, dampening, nesterov)


nesterov = sgd.variant(
    "nesterov",
    """Nesterov's momentum as torch has it: the weights are the look-ahead point.

    Choose it over plain momentum when that overshoots.
    Sutskever et al. (2013), "On the Importance of Initialization and Momentum in Deep Learning".

    >>> float(nesterov(1.0, 2.0, nesterov.start(1.0), 1, lr=0.25, momentum=0.5))
    0.25
    """,
    momentum=0.9,
    nesterov=True,
)


@rule(v=Buffer())
def momentum(
    w: Value, g: Value, s: State, t: Value, *, lr: NonNegative = 1e-3, momentum: NonNegative = 0.9
) -> Value:
    """The heavy ball: keep most of the last step, and add the gradient's push.

    Choose it for long, narrow valleys. At a constant rate it equals `sgd` with momentum.
    Polyak (1964), "Some Methods of Speeding Up the Convergence of Iteration Methods".

    >>> float(momentum(1.0, 2.0, momentum.start(1.0), 1, lr=0.25))
    0.5
    """
    s.v = momentum * s.v - lr * g
    return w + s.v


def _behind(w: Value, s: State, *, momentum: Value, **_: Any) -> Value:
    return w - momentum * s.v


@rule(v=Buffer(), readout=_behind)
def nesterov_lookahead(
    w: Value, g: Value, s: State, t: Value, *, lr: NonNegative = 1e-3, momentum: NonNegative = 0.9
) -> Value:
    """Momentum with the gradient taken where the velocity leads; reports the point behind.

    Choose it to follow the textbook: it takes the same gradients as `nesterov`.
    Nesterov (1983), "A Method for Solving the Convex Programming Problem with Convergence Rate O(1/k²)".

    >>> s = nesterov_lookahead.start(1.0)
    >>> ahead = nesterov_lookahead(1.0, 2.0, s, 1, lr=0.25, momentum=0.5)
    >>> float(nesterov_lookahead.report(ahead, s, momentum=0.5))
    0.5
    """
    point = _behind(w, s, momentum=momentum)
    s.v = momentum * s.v - lr * g
    return point + s.v + momentum * s.v
