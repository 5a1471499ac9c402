"""Minima at a kink, where no gradient is zero but those around the point cancel."""

import math

import numpy as np
from scipy.optimize import nnls

from thalweg.solvers.objective import Point
from thalweg.solvers.stopping import largest
from thalweg.solvers.walks import Walker

_RADIUS = 1e-7
_MOST_SAMPLES = 200


def examine_kink(walker: Walker, gained: float) -> Point | bool:
    """A lower point, or whether the gradients close to the walker's point have zero in their convex hull.

    The shortest vector in that hull is the steepest way down (Wolfe, 1975). Each time that way fails,
    the gradient found there joins the hull.
    """
    objective, point = walker.objective, walker.point
    scale = objective.scale(point.x) * (point.free if len(point.free) else 1.0)
    size = largest(point.gradient * scale)
    # The walls of a very narrow valley cancel too, and beside them the slope of its floor would be lost.
    if not 0 < size <= 1e3 * max(gained, abs(point.value)):
        return False
    samples = [point.gradient * scale / size]
    for _ in range(min(4 * len(scale) + 10, _MOST_SAMPLES)):
        # The last row asks for weights that add up to 1.
        hull = np.vstack([np.transpose(samples), np.ones(len(samples))])
        weights = nnls(hull, np.append(np.zeros(len(scale)), 1.0), maxiter=50 * len(samples))[0]
        shortest = hull[:-1] @ weights / weights.sum()
        if largest(shortest) <= 1e-6:
            return True
        direction = -scale * shortest / largest(shortest)
        beside = walker.at(direction, _RADIUS)
        if not math.isfinite(beside.value):
            return False
        if beside.value < point.value - walker.noise:
            return walker.walk(direction, _RADIUS).lowest or beside
        sample = objective.gradient(beside.x, beside.value) * scale / size
        if not math.isfinite(largest(sample)):
            return False
        samples.append(sample)
    return False
