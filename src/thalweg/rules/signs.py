"""Rules that use only the sign of a gradient, so that every element moves by a chosen length."""

from thalweg.rules.decay import shrunk
from thalweg.rules.language import Buffer, State, rule
from thalweg.rules.ops import Value, clamp, sign, where
from thalweg.rules.options import Betas, Bounds, NonNegative


@rule(previous=Buffer(), length=Buffer("lr"))
def rprop(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-2,
    etas: Bounds = (0.5, 1.2),
    step_sizes: Bounds = (1e-6, 50.0),
) -> Value:
    """Lengthen each element's step while its gradient keeps its sign, and shorten it when the sign flips.

    Choose it for full batches; noise makes signs flip. `lr` is only the first step's length.
    Riedmiller and Braun (1993), "A Direct Adaptive Method for Faster Backpropagation Learning".

    >>> float(rprop(1.0, 2.0, rprop.start(1.0, lr=0.25), 1))
    0.75
    """
    shorter, longer = etas
    agreement = g * s.previous
    s.length = clamp(s.length * where(agreement > 0, longer, where(agreement < 0, shorter, 1)), *step_sizes)
    s.previous = where(agreement < 0, 0, g)
    return w - sign(s.previous) * s.length


@rule(m=Buffer(eight_bit="signed"))
def lion(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-4,
    betas: Betas = (0.9, 0.99),
    weight_decay: NonNegative = 0.0,
) -> Value:
    """Step by the sign of a blend of the momentum and the gradient.

    Choose it for half of AdamW's state, with a rate 3 to 10 times smaller and a decay as much larger.
    Chen et al. (2023), "Symbolic Discovery of Optimization Algorithms".

    >>> float(lion(1.0, 2.0, lion.start(1.0), 1, lr=0.25))
    0.75
    """
    beta1, beta2 = betas
    direction = sign(beta1 * s.m + (1 - beta1) * g)
    s.m = beta2 * s.m + (1 - beta2) * g
    return shrunk(w, lr, weight_decay) - lr * direction
