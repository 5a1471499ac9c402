"""Newton's direction, from H d = -g."""

import math

import numpy as np
from scipy.linalg.lapack import dposv

from thalweg.solvers.curvature import free_indices, hessian_matrix, hessian_product
from thalweg.solvers.descent import Direction
from thalweg.solvers.differences import Array
from thalweg.solvers.krylov import newton_step
from thalweg.solvers.objective import Objective, Point
from thalweg.solvers.spectrum import Spectrum
from thalweg.solvers.stopping import largest, relative_length


class Newton(Direction):
    """Solves by Cholesky. If the Hessian is not positive definite, its eigenvalues are taken by their size."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._everything = np.arange(len(objective.start))

    def propose(self, point: Point) -> tuple[Array, float] | None:
        objective = self.objective
        free = free_indices(point) if len(point.free) else self._everything
        if len(free) == 0:
            return None
        gradient = point.gradient[free]
        hessian, error = hessian_matrix(objective, point, free)
        _, uphill, failed = dposv(hessian.T, gradient)
        if failed or not math.isfinite(largest(uphill)):
            spectrum = Spectrum(hessian, gradient, objective.scale(point.x)[free], error)
            uphill = -spectrum.coefficients(gradient) @ spectrum.directions
        step = np.zeros(len(point.x))
        step[free] = -uphill
        if failed:
            step /= max(relative_length(step, point.x, objective.least_scale, 1.0), 1.0)
        return step, float(point.gradient.dot(step))


class NewtonCG(Direction):
    """Solves by conjugate gradients, roughly at first and more closely as the gradient falls."""

    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        self._steepest = 0.0

    def propose(self, point: Point) -> tuple[Array, float] | None:
        gradient = point.free_gradient()
        size = largest(gradient)
        if not size > 0:
            return None
        self._steepest = max(self._steepest, size)
        accuracy = min(0.1, max(math.sqrt(size / self._steepest), 1e-6))
        step = newton_step(hessian_product(self.objective, point), gradient, accuracy, 10 * len(gradient))
        return None if step is None else (step, float(gradient.dot(step)))
