"""Rules whose answer is an average of their iterates."""

from typing import Any

from thalweg.rules.decay import penalized
from thalweg.rules.language import WEIGHTS, Buffer, Scalar, State, rule
from thalweg.rules.ops import Value, maximum, minimum, sqrt, where
from thalweg.rules.options import NonNegative, PositiveBetas


@rule(ax=Buffer(), eta=Scalar("lr"), mu=Scalar(1.0))
def asgd(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-2,
    lambd: Value = 1e-4,
    alpha: Value = 0.75,
    t0: Value = 1e6,
    weight_decay: NonNegative = 0.0,
) -> Value:
    """SGD with a falling rate, which keeps the mean of its weights since step `t0` in the state `ax`.

    Choose it for noisy convex problems, with a small `t0`.
    Polyak and Juditsky (1992), "Acceleration of Stochastic Approximation by Averaging".

    >>> float(asgd(1.0, 2.0, asgd.start(1.0, lr=0.25), 1, lr=0.25, lambd=0))
    0.5
    """
    w = (1 - lambd * s.eta) * w - s.eta * penalized(g, w, weight_decay)
    s.ax = where(s.mu == 1, w, s.ax + s.mu * (w - s.ax))
    s.eta = lr / (1 + lambd * lr * t) ** alpha
    s.mu = 1 / maximum(t - t0, 1)
    return w


def _average(y: Value, s: State, *, betas: Value, **_: Any) -> Value:
    return y + (1 / betas[0] - 1) * (y - s.z)


@rule(
    z=Buffer(WEIGHTS, wide=True),
    v=Buffer(eight_bit="squares"),
    lr_max=Scalar(wide=True),
    weight_sum=Scalar(wide=True),
    readout=_average,
)
def schedule_free_adamw(
    y: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 2.5e-3,
    betas: PositiveBetas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    warmup_steps: NonNegative = 0,
    r: Value = 0.0,
    weight_lr_power: NonNegative = 2.0,
) -> Value:
    """Step z at a constant rate, report its running average x, and take gradients at y, between the two.

    Choose it when the length of the run is not known in advance: it needs a warm-up but no decay.
    Defazio et al. (2024), "The Road Less Scheduled".

    >>> round(float(schedule_free_adamw(1.0, 2.0, schedule_free_adamw.start(1.0), 1, lr=0.25)), 6)
    0.75
    """
    beta1, beta2 = betas
    lr = lr * minimum(t / maximum(warmup_steps, 1), 1)
    s.lr_max = maximum(s.lr_max, lr)
    weight = t**r * s.lr_max**weight_lr_power
    s.weight_sum = s.weight_sum + weight
    c = weight / where(s.weight_sum > 0, s.weight_sum, 1)
    s.v = beta2 * s.v + (1 - beta2) * g * g
    step = lr * (g / (sqrt(s.v / (1 - beta2**t)) + eps) + weight_decay * y)
    # This is y = (1 - beta1) z + beta1 x after x += c (z - x), written without x, which is not stored.
    y = y + c * (s.z - y) - (1 - beta1 * (1 - c)) * step
    s.z = s.z - step
    return y
