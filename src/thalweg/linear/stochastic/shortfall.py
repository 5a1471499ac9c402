"""A direction in which SGD may have stalled far from the minimum.

Its progress is slow to the point of looking finished where two columns are nearly equal, or where one
far-out value sets a column's scale. A step that knows the products of the columns is not held up by either.
"""

import numpy as np

from thalweg.linear.arrays import Array
from thalweg.linear.design import Design
from thalweg.linear.penalty import Penalty

# Beyond this the products cost more than several epochs.
MOST_COLUMNS = 300


def promising_step(design: Design, slopes: Array, coef: Array, penalty: Penalty, unit: float) -> Array:
    """A step like Newton's in the coefficients and the centred intercept, of no particular length.

    `slopes` are each row's share of the gradient. Their sizes over `unit` stand in for the curvature, which
    a hinge does not have.
    """
    # A far-out row that is all but fitted would still hold its column back.
    slopes = slopes * (np.abs(slopes) > 0.1 * np.abs(slopes).mean())
    gradient = design.correlate(slopes[None])[0] + penalty.l2 * coef + penalty.l1 * np.sign(coef)
    gradient = np.append(gradient, slopes.sum() * design.centred)
    matrix = design.gram(np.abs(slopes) / unit) + np.diag([penalty.l2] * design.features + [0.0])
    if not design.centred:
        matrix[-1] = matrix[:, -1] = 0.0
    diagonal = matrix.diagonal()
    scale = 1 / np.sqrt(np.where(diagonal > 1e-300, diagonal, np.inf))
    balanced = matrix * scale * scale[:, None] + 1e-13 * np.eye(len(scale))
    return np.asarray(-scale * np.linalg.solve(balanced, gradient * scale))
