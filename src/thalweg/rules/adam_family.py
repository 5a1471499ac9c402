"""Adam and its relatives: a moving average of the gradient over a measure of its size."""

from thalweg.rules.decay import penalized, shrunk
from thalweg.rules.language import Buffer, Scalar, State, rule
from thalweg.rules.ops import Value, maximum, sqrt
from thalweg.rules.options import Betas, NonNegative


def update_moments(g: Value, s: State, beta1: Value, beta2: Value) -> None:
    """Move the averages of the gradient and of its square."""
    s.m = beta1 * s.m + (1 - beta1) * g
    s.v = beta2 * s.v + (1 - beta2) * g * g


def corrected_direction(m: Value, v: Value, t: Value, betas: Value, eps: Value) -> Value:
    """Adam's ratio of the two moments, each corrected for having started at zero."""
    beta1, beta2 = betas
    return (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + eps)


@rule(m=Buffer(), v=Buffer(), v_max=Buffer())
def adam(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    amsgrad: bool = False,
    decoupled_weight_decay: bool = False,
    eps_before_correction: bool = False,
) -> Value:
    """Step by the average gradient over the root of the average squared gradient.

    Choose it first for a new network: each step is near `lr` whatever the gradient's size.
    `eps_before_correction` gives the paper's cheaper form, which torch's SparseAdam uses.
    Kingma and Ba (2015), "Adam: A Method for Stochastic Optimization".

    >>> round(float(adam(1.0, 2.0, adam.start(1.0), 1, lr=0.25)), 6)
    0.75
    """
    if decoupled_weight_decay:
        w = shrunk(w, lr, weight_decay)
    else:
        g = penalized(g, w, weight_decay)
    beta1, beta2 = betas
    update_moments(g, s, beta1, beta2)
    v = s.v
    if amsgrad:
        v = s.v_max = maximum(s.v_max, s.v)
    if eps_before_correction:
        eps = eps / sqrt(1 - beta2**t)
    return w - lr * corrected_direction(s.m, v, t, betas, eps)


amsgrad = adam.variant(
    "amsgrad",
    """Adam with the largest second moment so far, so that no element's rate grows back.

    Choose it when rare, large gradients carry the signal.
    Reddi, Kale and Kumar (2018), "On the Convergence of Adam and Beyond".

    >>> round(float(amsgrad(1.0, 2.0, amsgrad.start(1.0), 1, lr=0.25)), 6)
    0.75
    """,
    amsgrad=True,
)

adamw = adam.variant(
    "adamw",
    """Adam that shrinks the weights directly, in place of adding a penalty to the gradient.

    Choose it for transformers, and whenever Adam is used with weight decay.
    Loshchilov and Hutter (2019), "Decoupled Weight Decay Regularization".

    >>> round(float(adamw(1.0, 2.0, adamw.start(1.0), 1, lr=0.25, weight_decay=0.4)), 6)
    0.65
    """,
    weight_decay=1e-2,
    decoupled_weight_decay=True,
)


@rule(m=Buffer(), u=Buffer())
def adamax(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 2e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
) -> Value:
    """Adam with a decaying maximum of the gradient's size in place of the second moment.

    Choose it when gradients have occasional spikes.
    Kingma and Ba (2015), "Adam: A Method for Stochastic Optimization", section 7.1.

    >>> round(float(adamax(1.0, 2.0, adamax.start(1.0), 1, lr=0.25)), 6)
    0.75
    """
    beta1, beta2 = betas
    g = penalized(g, w, weight_decay)
    s.m = beta1 * s.m + (1 - beta1) * g
    s.u = maximum(beta2 * s.u, abs(g) + eps)
    return w - lr / (1 - beta1**t) * s.m / s.u


@rule(m=Buffer(), v=Buffer(), mu_product=Scalar(1.0))
def nadam(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 2e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    momentum_decay: NonNegative = 4e-3,
    decoupled_weight_decay: bool = False,
) -> Value:
    """Adam with Nesterov's look-ahead, and momentum that warms up.

    Choose it where you would choose Adam; it reacts a little sooner.
    Dozat (2016), "Incorporating Nesterov Momentum into Adam".

    >>> round(float(nadam(1.0, 2.0, nadam.start(1.0), 1, lr=0.25)), 4)
    0.7359
    """
    if decoupled_weight_decay:
        w = shrunk(w, lr, weight_decay)
    else:
        g = penalized(g, w, weight_decay)
    beta1, beta2 = betas
    update_moments(g, s, beta1, beta2)
    mu, mu_next = (beta1 * (1 - 0.5 * 0.96 ** (step * momentum_decay)) for step in (t, t + 1))
    s.mu_product = s.mu_product * mu
    ahead = mu_next / (1 - s.mu_product * mu_next) * s.m + (1 - mu) / (1 - s.mu_product) * g
    return w - lr * ahead / (sqrt(s.v / (1 - beta2**t)) + eps)
