"""Walks along a line in growing strides, which judge a point by the function's values alone."""

import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from thalweg.solvers.differences import Array
from thalweg.solvers.objective import Objective, Point
from thalweg.solvers.stopping import largest

Correction = Callable[[Array], Array | None]
_GROWTH = 8.0


class Walk(NamedTuple):
    """How a walk ended, the lowest point on it if any was lower, and its last two strides."""

    end: Literal["rise", "undefined", "bound", "open"]
    lowest: Point | None
    inner: float
    outer: float


class Walker:
    """Walks from `point`, taking changes within `noise` for no change."""

    def __init__(self, objective: Objective, point: Point, noise: float) -> None:
        self.objective, self.point, self.noise = objective, point, noise

    def walk(self, direction: Array, stride: float, correction: Correction | None = None) -> Walk:
        """Go on until the value rises, or for a thousand times the size of the variables.

        With a `correction` the walk follows a valley that curves away from the line.
        """
        lowest, floor, inner = None, self.point.value, 0.0
        previous, farthest = self.point.x, math.inf
        while 0 < stride < farthest:
            x = self.point.x + stride * direction
            if self.objective.box is not None and self.objective.box.project(x) and (x == previous).all():
                return Walk("bound", lowest, inner, stride)
            reached = Point(x, self.objective.value(x))
            if correction is not None and floor + self.noise < reached.value < math.inf:
                reached = self._corrected(reached, correction, floor)
            if not math.isfinite(reached.value):
                return Walk("undefined", lowest, inner, stride)
            if reached.value > floor + self.noise:
                return Walk("rise", lowest, inner, stride)
            if reached.value < floor - self.noise:
                lowest, floor = reached, reached.value
            if farthest == math.inf:
                farthest = 1e3 / float(np.abs(direction / np.maximum(np.abs(self.point.x), 1)).max())
            previous, inner, stride = x, stride, stride * _GROWTH
        return Walk("open", lowest, inner, stride)

    def edge(self, direction: Array, walk: Walk) -> Point | bool:
        """Look where a level stretch ends: a lower point, or whether the function truly leaves it there.

        A hinge rises steadily from its edge. A slope lost in rounding comes back as a staircase.
        """
        inner, outer = walk.inner, walk.outer
        for _ in range(60):
            reached = self._at(direction, (inner + outer) / 2)
            if -math.inf < reached.value < self.point.value - self.noise:
                return reached
            if reached.value <= self.point.value + self.noise:
                inner = (inner + outer) / 2
            else:
                outer = (inner + outer) / 2
            if outer - inner <= 1e-7 * outer:
                break
        size = float(np.abs(direction / self.objective.scale(self.point.x)).max())
        stride = 1e-4 * max(outer, 1 / size)
        near, far = (self._at(direction, outer + k * stride).value - self.point.value for k in (1, 4))
        return not far <= 2 * near + 2 * self.noise or near > 1e6 * max(self.noise, 1e-15 * self._drop())

    def _drop(self) -> float:
        return abs(self.objective.value(self.objective.start) - self.point.value)

    def _at(self, direction: Array, stride: float) -> Point:
        return self._inside(self.point.x + stride * direction)

    def _inside(self, x: Array) -> Point:
        if self.objective.box is not None:
            self.objective.box.project(x)
        return Point(x, self.objective.value(x))

    def _corrected(self, reached: Point, correction: Correction, floor: float) -> Point:
        for _ in range(6):
            move = correction(self.objective.gradient(reached.x, reached.value))
            if move is None or not 0 < largest(move) < math.inf:
                break
            corrected = self._inside(reached.x + move)
            if not corrected.value - floor < (reached.value - floor) / 4:
                break
            reached = corrected
            if reached.value <= floor + self.noise:
                break
        return reached
