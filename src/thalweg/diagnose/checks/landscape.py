"""Faults of the loss's own shape, seen in its Hessian: `saddle` and `ill-conditioned`."""

import numpy as np

from thalweg.diagnose import optimizers
from thalweg.diagnose.checks.pace import too_far
from thalweg.diagnose.evidence import Evidence, median
from thalweg.diagnose.findings import Finding


def saddle(run: Evidence) -> Finding | None:
    shape = run.record.curvature
    if shape is None or run.maximizes or not shape.lowest < -1e-3 * abs(shape.highest):
        return None
    # A network's Hessian nearly always has a negative eigenvalue. At a saddle there is also no slope, and
    # far more to gain along that eigenvector than the run has been gaining.
    is_level = shape.gradient_norm**2 / -shape.lowest < 0.01 * shape.fall
    if not (is_level and shape.fall > max(3 * _late_gain(run), 0.01 * abs(shape.loss))):
        return None
    summary = "The run has stalled at a saddle point: the gradient has vanished, but the loss curves down."
    numbers = {"gradient norm": shape.gradient_norm, "lowest eigenvalue": shape.lowest}
    numbers |= {"highest eigenvalue": shape.highest, "fall along the lowest": shape.fall}
    advice = "Break the symmetry of the start: add noise of size 0.01 to the first weights."
    return Finding("saddle", summary, shape.tensors, numbers, advice, {"start_noise": 0.01})


def ill_conditioned(run: Evidence) -> Finding | None:
    shape = run.record.curvature
    if shape is None or run.maximizes or not shape.lowest > max(3 * shape.error, 1e-12 * shape.highest):
        return None
    condition, to_go = shape.highest / shape.lowest, shape.slope / shape.lowest
    matters = shape.slope * to_go / 2 > 0.01 * abs(shape.loss)
    travelled = run.overall("distance")[-1] * np.sqrt(run.sizes.sum())
    if not (condition > 50 and to_go > 0.05 * travelled and matters and not _is_far_from_the_limit(run)):
        return None
    summary = (
        f"The loss is a valley {condition:,.0f} times as curved across as along. The steep direction limits "
        "the rate, and at that rate the run creeps along the flat one."
    )
    numbers = {"highest eigenvalue": shape.highest, "lowest eigenvalue": shape.lowest}
    numbers |= {"distance to go along the valley": to_go}
    if optimizers.is_plain_descent(run.settings) and not run.settings.get("momentum"):
        advice = "Add momentum=0.9, which is ten times as fast along a valley at the same rate."
        return Finding("ill-conditioned", summary, shape.tensors, numbers, advice, {"momentum": 0.9})
    advice = "Use L-BFGS, which learns the valley's shape. If the inputs differ in scale, standardise them."
    return Finding("ill-conditioned", summary, shape.tensors, numbers, advice, {"method": "l-bfgs"})


def _is_far_from_the_limit(run: Evidence) -> bool:
    """Whether there is room for a much higher rate, so that the valley is not what holds the run back."""
    shape = run.record.curvature
    if shape is None or not optimizers.is_plain_descent(run.settings):
        return too_far(run) is not None
    return bool(20 * run.lr * shape.highest < optimizers.stability_limit(run.settings))


def _late_gain(run: Evidence) -> float:
    """How far the loss fell in the last quarter of the run."""
    late = run.losses[run.loss_steps > 0.75 * run.record.steps]
    return max(median(late[: len(late) // 2]) - median(late[len(late) // 2 :]), 0.0) if len(late) > 1 else 0.0
