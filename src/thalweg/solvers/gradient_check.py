"""Whether the gradient that a user gave belongs to the function."""

import numpy as np

from thalweg.solvers import reasons
from thalweg.solvers.walks import Walker


def check_gradient(walker: Walker) -> reasons.Reason | None:
    """Compare it with differences: all of it, or its largest entries and a sample of the rest."""
    objective, point = walker.objective, walker.point
    if not objective.gradient_is_given:
        return None
    walker.measure_noise()
    noise = walker.noise
    order = np.argsort(-np.abs(point.gradient) * objective.scale(point.x))
    differences = objective.differences
    for i in [*order[:20].tolist(), *order[20 :: 1 + len(order) // 30].tolist()]:
        given, measured = float(point.gradient[i]), differences.slope(point.x, point.value, i, noise)
        step = differences.steps[i]
        # The second term covers a kink within the step, where any slope between the two sides is right.
        error = 10 * noise / step + 2 * abs(differences.curvatures[i]) * step
        is_fixed = differences.lower[i] == differences.upper[i]
        if not is_fixed and abs(given - measured) > error + 1e-2 * abs(measured):
            return reasons.wrong_gradient(i, given, measured)
    return None
