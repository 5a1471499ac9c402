"""Rules that give each element its own rate, from the size of its past gradients."""

from thalweg.rules.decay import penalized
from thalweg.rules.language import Buffer, State, rule
from thalweg.rules.ops import Value, maximum, sqrt
from thalweg.rules.options import Fraction, NonNegative


@rule(squares=Buffer("initial_accumulator_value"))
def adagrad(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-2,
    lr_decay: NonNegative = 0.0,
    weight_decay: NonNegative = 0.0,
    initial_accumulator_value: NonNegative = 0.0,
    eps: NonNegative = 1e-10,
) -> Value:
    """Divide by the root of the sum of all squared gradients so far.

    Choose it for sparse features and convex problems; its step only ever shrinks.
    Duchi, Hazan and Singer (2011), "Adaptive Subgradient Methods for Online Learning
    and Stochastic Optimization".

    >>> float(adagrad(1.0, 2.0, adagrad.start(1.0), 1, lr=0.25, eps=0))
    0.75
    """
    g = penalized(g, w, weight_decay)
    s.squares = s.squares + g * g
    return w - lr / (1 + (t - 1) * lr_decay) * g / (sqrt(s.squares) + eps)


@rule(v=Buffer(), u=Buffer())
def adadelta(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1.0,
    rho: Fraction = 0.9,
    eps: NonNegative = 1e-6,
    weight_decay: NonNegative = 0.0,
) -> Value:
    """Scale the gradient by the size of recent steps over the size of recent gradients.

    Choose it when no learning rate can be tuned; it starts slowly.
    Zeiler (2012), "ADADELTA: An Adaptive Learning Rate Method".

    >>> round(float(adadelta(1.0, 2.0, adadelta.start(1.0), 1)), 4)
    0.9968
    """
    g = penalized(g, w, weight_decay)
    s.v = rho * s.v + (1 - rho) * g * g
    delta = sqrt((s.u + eps) / (s.v + eps)) * g
    s.u = rho * s.u + (1 - rho) * delta * delta
    return w - lr * delta


@rule(v=Buffer(), m=Buffer(), b=Buffer())
def rmsprop(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-2,
    alpha: Fraction = 0.99,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    momentum: NonNegative = 0.0,
    centered: bool = False,
    eps_inside_root: bool = False,
) -> Value:
    """Divide by the root of a moving average of squared gradients.

    Choose it when the gradients' scale drifts, as in reinforcement learning. `eps` stands
    outside the root as in torch, or inside as in Keras and Optax.
    Tieleman and Hinton (2012), "Lecture 6.5: RMSProp"; centred by Graves (2013).

    >>> float(rmsprop(1.0, 2.0, rmsprop.start(1.0), 1, lr=0.25, alpha=0.75, eps=0))
    0.5
    """
    g = penalized(g, w, weight_decay)
    s.v = alpha * s.v + (1 - alpha) * g * g
    variance = s.v
    if centered:
        s.m = alpha * s.m + (1 - alpha) * g
        # Cancellation can leave this just below zero when the gradient is constant.
        variance = maximum(s.v - s.m * s.m, 0)
    direction = g / (sqrt(variance + eps) if eps_inside_root else sqrt(variance) + eps)
    if momentum:
        direction = s.b = momentum * s.b + direction
    return w - lr * direction
