"""The elastic net, of which the Lasso's and ridge's penalties are the two ends."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.linear.arrays import Array, inlined


class Penalty(NamedTuple):
    """l1 |w|₁ + l2 |w|² / 2, beside a loss that is a weighted mean over the rows."""

    l1: float
    l2: float

    @classmethod
    def mixed(cls, strength: float, l1_ratio: float) -> "Penalty":
        return cls(float(strength) * float(l1_ratio), float(strength) * (1 - float(l1_ratio)))

    def value(self, coef: Array) -> float:
        return float(self.l2 / 2 * np.vdot(coef, coef) + (self.l1 and self.l1 * np.abs(coef).sum()))


@inlined
def pull(correlation: float, positive: bool) -> float:
    """How hard the loss pulls a coefficient away from zero, in a direction that it may take."""
    return correlation if positive else abs(correlation)


@inlined
def best_coordinate(correlation: float, curvature: float, l1: float, positive: bool) -> float:
    """The w that minimises curvature w² / 2 - correlation w + l1 |w|."""
    excess = pull(correlation, positive) - l1
    return math.copysign(excess, correlation) / curvature if excess > 0 else 0.0
