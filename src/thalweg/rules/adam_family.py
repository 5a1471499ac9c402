"""Adam and its relatives: a moving average of the gradient over a measure of its size."""

from typing import Any

from thalweg.rules.decay import decayed, penalized, shrunk
from thalweg.rules.language import Buffer, Scalar, State, rule
from thalweg.rules.ops import Value, exp, log, maximum, minimum, sqrt, where
from thalweg.rules.options import Betas, NonNegative

MOMENTS: dict[str, Any] = {"m": Buffer(eight_bit="signed"), "v": Buffer(eight_bit="squares")}


def update_moments(g: Value, s: State, beta1: Value, beta2: Value) -> None:
    """Move the averages of the gradient and of its square."""
    s.m = beta1 * s.m + (1 - beta1) * g
    s.v = beta2 * s.v + (1 - beta2) * g * g


def corrected_direction(m: Value, v: Value, t: Value, betas: Value, eps: Value) -> Value:
    """Adam's ratio of the two moments, each corrected for having started at zero."""
    beta1, beta2 = betas
    return (m / (1 - beta1**t)) / (sqrt(v) / sqrt(1 - beta2**t) + eps)


@rule(**MOMENTS, v_max=Buffer())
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
    w, g = decayed(w, g, lr, weight_decay, decoupled_weight_decay)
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


@rule(**MOMENTS, mu_product=Scalar(1.0))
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
    w, g = decayed(w, g, lr, weight_decay, decoupled_weight_decay)
    beta1, beta2 = betas
    update_moments(g, s, beta1, beta2)
    mu, mu_next = (beta1 * (1 - 0.5 * 0.96 ** (step * momentum_decay)) for step in (t, t + 1))
    s.mu_product = s.mu_product * mu
    ahead = mu_next / (1 - s.mu_product * mu_next) * s.m + (1 - mu) / (1 - s.mu_product) * g
    return w - lr * ahead / (sqrt(s.v / (1 - beta2**t)) + eps)


@rule(**MOMENTS)
def radam(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-3,
    betas: Betas = (0.9, 0.999),
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
    decoupled_weight_decay: bool = False,
) -> Value:
    """Adam that takes plain momentum steps, and then short ones, until its second moment can be trusted.

    Choose it for Adam with a warm-up that needs no tuning.
    Liu et al. (2020), "On the Variance of the Adaptive Learning Rate and Beyond".

    >>> round(float(radam(1.0, 2.0, radam.start(1.0), 1, lr=0.25)), 6)
    0.5
    """
    w, g = decayed(w, g, lr, weight_decay, decoupled_weight_decay)
    beta1, beta2 = betas
    update_moments(g, s, beta1, beta2)
    limit = 2 / (1 - beta2) - 1
    rho = limit - 2 * t * beta2**t / (1 - beta2**t)
    trusted = rho > 5
    variance_ratio = (rho - 4) * (rho - 2) * limit / where(trusted, (limit - 4) * (limit - 2) * rho, 1)
    rectified = sqrt(abs(variance_ratio) * (1 - beta2**t)) / (sqrt(s.v) + eps)
    return w - lr / (1 - beta1**t) * s.m * where(trusted, rectified, 1)


@rule(**MOMENTS, slow=Buffer())
def ademamix(
    w: Value,
    g: Value,
    s: State,
    t: Value,
    *,
    lr: NonNegative = 1e-3,
    betas: Betas = (0.9, 0.999, 0.9999),
    alpha: NonNegative = 2.0,
    beta3_warmup: NonNegative = None,
    alpha_warmup: NonNegative = None,
    eps: NonNegative = 1e-8,
    weight_decay: NonNegative = 0.0,
) -> Value:
    """AdamW plus `alpha` times a far slower average of the gradient.

    Choose it for long runs, with both warm-ups set to the length of the run.
    Pagliardini, Ablin and Grangier (2024), "The AdEMAMix Optimizer: Better, Faster, Older".

    >>> round(float(ademamix(1.0, 2.0, ademamix.start(1.0), 1, lr=0.25)), 5)
    0.74995
    """
    beta1, beta2, beta3 = betas
    if alpha_warmup:
        alpha = alpha * minimum(t / alpha_warmup, 1)
    if beta3_warmup:
        # The half-life, which is proportional to 1 / log(beta), grows linearly. The 1e-8 is the authors'.
        done = minimum(t / beta3_warmup, 1)
        beta3 = where(done < 1, exp(1 / ((1 - done) / log(beta1 + 1e-8) + done / log(beta3 + 1e-8))), beta3)
    update_moments(g, s, beta1, beta2)
    s.slow = s.slow + (1 - beta3) * (g - s.slow)
    mixed = s.m / (1 - beta1**t) + alpha * s.slow
    return shrunk(w, lr, weight_decay) - lr * mixed / (sqrt(s.v / (1 - beta2**t)) + eps)
