"""Rules that size each tensor's step by the size of its weights."""

from typing import Literal

from thalweg.rules.adam_family import MOMENTS, corrected_direction, update_moments
from thalweg.rules.descent import with_momentum
from thalweg.rules.language import Buffer, State, rule
from thalweg.rules.ops import Value, clamp, minimum, norm, sqrt, where
from thalweg.rules.options import Betas, Bounds, NonNegative


@rule(**MOMENTS)
def lamb(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-6,
    weight_decay: NonNegative = 0.01,
    trust: Bounds = (0.0, 10.0),
    bias_correction: bool | Literal["lr"] = True,
    always_adapt: bool = True,
) -> Value:
    """Adam's direction, rescaled for each tensor to the size of its weights.

    Choose it for very large batches. `trust` bounds the ratio of the two sizes, or is None.
    `bias_correction="lr"` corrects the rate in place of the moments. Without `always_adapt`,
    a tensor that has no weight decay takes Adam's step.
    You et al. (2020), "Large Batch Optimization for Deep Learning: Training BERT in 76 Minutes".

    >>> round(float(lamb(4.0, 2.0, lamb.start(4.0), 1, lr=0.25)), 6)
    3.0
    """
    if bias_correction not in (True, False, "lr"):
        raise ValueError(f'Invalid bias_correction: {bias_correction!r}. It must be True, False or "lr".')
    beta1, beta2 = betas
    update_moments(g, s, beta1, beta2)
    if bias_correction is True:
        direction = corrected_direction(s.m, s.v, t, betas, eps) + weight_decay * w
    else:
        direction = s.m / (sqrt(s.v) + eps) + weight_decay * w
    if bias_correction == "lr":
        lr = lr * sqrt(1 - beta2**t) / (1 - beta1**t)
    if always_adapt or weight_decay:
        lr = lr * _trust_ratio(norm(w), norm(direction), trust)
    return w - lr * direction


def _trust_ratio(weights: Value, direction: Value, bounds: Value) -> Value:
    ratio = weights / where(direction > 0, direction, 1)
    if bounds is not None:
        ratio = clamp(ratio, *bounds)
    # A tensor that starts at zero would otherwise never move.
    return where((weights > 0) & (direction > 0), ratio, 1)


@rule(b=Buffer(eight_bit="signed"))
def lars(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1.0,
    momentum: NonNegative = 0.0,
    dampening: Value = 0.0,
    weight_decay: NonNegative = 0.0,
    nesterov: bool = False,
    trust_coeff: NonNegative = 1e-3,
    eps: NonNegative = 1e-8,
    trust_clip: bool = False,
    always_adapt: bool = True,
) -> Value:
    """SGD with each tensor's gradient rescaled to a small share of the size of its weights.

    Choose it for convolutional networks at very large batches, with momentum 0.9. `trust_clip` caps a
    tensor's rate at `lr`. Without `always_adapt`, a tensor that has no weight decay takes SGD's step.
    You, Gitman and Ginsburg (2017), "Large Batch Training of Convolutional Networks".

    >>> round(float(lars(4.0, 2.0, lars.start(4.0), 1, trust_coeff=0.25)), 6)
    3.0
    """
    if always_adapt or weight_decay:
        weights, gradient = norm(w), norm(g)
        ratio = trust_coeff * weights / (gradient + weight_decay * weights + eps)
        ratio = where((weights > 0) & (gradient > 0), ratio, 1)
        if trust_clip:
            ratio = minimum(ratio / where(lr > 0, lr, ratio), 1)
        g = ratio * (g + weight_decay * w)
    return w - lr * with_momentum(g, s, t, momentum, dampening, nesterov)
