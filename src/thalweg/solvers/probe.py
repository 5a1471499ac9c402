"""A quadratic model of the function at a point that may be a minimum, and where that model is in doubt."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from thalweg.solvers.compiled import compiled
from thalweg.solvers.curvature import free_indices, has_matrix, hessian_matrix, hessian_product
from thalweg.solvers.differences import Array
from thalweg.solvers.krylov import Lanczos, newton_step
from thalweg.solvers.objective import Objective, Point
from thalweg.solvers.spectrum import Spectrum

_MOST_DOUBTS = 20


class Doubt(NamedTuple):
    """A direction in which only the function's values can tell whether it rises."""

    direction: Array
    curvature: float
    # False where the curvature is clearly positive, and only a second opinion is wanted.
    is_flat: bool


class Probe(Protocol):
    """What a verdict needs to know of the curvature."""

    step: Array
    """Newton's step."""

    def doubts(self) -> list[Doubt]:
        """The directions whose curvature is negative, negligible or uncertain, the worst first."""

    def correction(self, x: Array) -> Array | None:
        """A move from a nearby `x` back to the floor of the valley, if the model knows one."""

    def describe(self) -> str:
        """What was measured, in words."""


def probe(objective: Objective, point: Point, iterations: int) -> Probe:
    """Measure the curvature. A run that took many iterations has earned a closer look."""
    budget = min(max(20, iterations // 4), 300)
    count = int(point.free.sum()) if len(point.free) else len(point.x)
    if count <= budget or has_matrix(objective, point.x):
        return DenseProbe(objective, point)
    return KrylovProbe(objective, point, budget)


class DenseProbe:
    """The whole Hessian of the free variables."""

    def __init__(self, objective: Objective, point: Point) -> None:
        self.objective, self.point = objective, point
        self.free = free = free_indices(point)
        self._scale, gradient = objective.scale(point.x)[free], point.gradient[free]
        hessian, error = hessian_matrix(objective, point, free)
        self.spectrum = Spectrum(hessian, gradient, self._scale, error)
        self._coefficients = self.spectrum.coefficients(gradient)
        self.step = self._widen(self._coefficients.dot(self.spectrum.directions))
        self._firm = np.empty(len(free), dtype=np.bool_)

    def doubts(self) -> list[Doubt]:
        spectrum = self.spectrum
        rounding = self.objective.precision * abs(self.point.value)
        doubted = _find_doubts(
            spectrum.directions,
            spectrum.curvatures,
            self._coefficients,
            self._scale,
            10 * spectrum.error,
            rounding,
            self._firm,
        )
        if not len(doubted):
            return []
        doubts = [
            Doubt(self._widen(spectrum.directions[k]), float(spectrum.curvatures[k]), not self._firm[k])
            for k in doubted[:_MOST_DOUBTS]
        ]
        flat = spectrum.directions[~self._firm]
        if len(flat) > 1:
            # x y z is level along each axis and falls only between them.
            flat = flat / np.abs(flat / self._scale).max(axis=1, keepdims=True)
            mixtures = np.random.default_rng(0).standard_normal((6, len(flat))) @ flat
            doubts += [Doubt(self._widen(mixture), 0.0, True) for mixture in mixtures]
        return doubts

    def correction(self, x: Array) -> Array | None:
        if not self._firm.any():
            return None
        coefficients = self.spectrum.coefficients(self.objective.gradient(x)[self.free])
        return self._widen((coefficients * self._firm) @ self.spectrum.directions)

    def describe(self) -> str:
        what = "the Hessian" if len(self.free) == len(self.point.x) else "the Hessian of the free variables"
        if self._firm.all():
            return f"{what} is positive definite"
        return f"{what} is nearly singular, but no lower value lies along its flat directions"

    def inverse_diagonal(self) -> Array:
        """One over the curvature along each variable, with a cautious entry for those that are held."""
        diagonal = np.full(len(self.point.x), self.spectrum.units.min() ** 2)
        diagonal[self.free] = self.spectrum.units**2
        return diagonal

    def _widen(self, vector: Array) -> Array:
        if len(vector) == len(self.point.x):
            return vector
        wide = np.zeros(len(self.point.x))
        wide[self.free] = vector
        return wide


class KrylovProbe:
    """A few products with the Hessian: conjugate gradients for the step, Lanczos for the curvature."""

    def __init__(self, objective: Objective, point: Point, budget: int) -> None:
        self.objective, self.point, self.budget = objective, point, budget
        self._product = hessian_product(objective, point)
        gradient = point.free_gradient()
        step = newton_step(self._product, gradient, 1e-2, budget // 2)
        self.step = steepest_step(objective, point) if step is None else step
        self._is_flat = False

    def doubts(self) -> list[Doubt]:
        # The gradient would be a blind start: at a symmetric saddle it has no part in the way down.
        start = np.random.default_rng(0).standard_normal(len(self.point.x))
        if len(self.point.free):
            start *= self.point.free
        self._lanczos = lanczos = Lanczos(self._product, start, self.budget)
        self._is_flat = not lanczos.lowest > 1e-6 * lanczos.highest
        return [Doubt(lanczos.direction(), lanczos.lowest, True)] if self._is_flat else []

    def correction(self, x: Array) -> None:
        return None

    def describe(self) -> str:
        found = f"the lowest curvature that {self._lanczos.steps} Lanczos steps find is {self._lanczos.lowest:.2g}"
        return f"{found}, and no lower value lies that way" if self._is_flat else found


def steepest_step(objective: Objective, point: Point) -> Array:
    """A step straight downhill, for when nothing is known of the curvature."""
    return _steepest(point.free_gradient(), point.x)


@compiled
def _steepest(gradient: Array, x: Array) -> Array:
    top = size = 0.0
    for i in range(len(x)):
        top, size = max(top, abs(gradient[i])), max(size, abs(x[i]))
    length = 0.25 * size if size > 0 else 1.0
    step = np.zeros(len(x))
    if top != 0:
        for i in range(len(x)):
            step[i] = -length * (gradient[i] / top)
    return step


@compiled
def _find_doubts(
    directions: Array,
    curvatures: Array,
    coefficients: Array,
    scale: Array,
    error: float,
    rounding: float,
    firm: np.ndarray,
) -> np.ndarray:
    """The indices of the directions in doubt. Also fills in `firm`."""
    doubted = np.empty(len(scale), dtype=np.intp)
    count = 0
    for k in range(len(scale)):
        length = 0.0
        for i in range(len(scale)):
            length = max(length, abs(directions[k, i]) / scale[i])
        # Curvature counts only if it lifts the value above rounding within a hundredth of the scale.
        firm[k] = curvatures[k] > error and math.sqrt(100 * rounding / curvatures[k]) * length < 1e-2
        # With no slope at all, the run may have sat on an inflection, which differences show as curved.
        if not firm[k] or abs(coefficients[k]) * length < 1e-15:
            doubted[count] = k
            count += 1
    return doubted[:count]
