"""Newton's step for a smooth objective: exact where that is cheap, by conjugate gradients elsewhere."""

import math

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from thalweg.linear.arrays import Array
from thalweg.linear.logistic.loss import Evaluation
from thalweg.linear.logistic.problem import Problem, loss_hessian
from thalweg.solvers.krylov import newton_step

_LARGEST_HESSIAN = 1500
_ROWS_FOR_A_FEATURE = 40
_FEWEST_ROWS = 2000
_MOST_PRODUCTS = 1000


class Whitening:
    """Variables in which the Hessian is near the identity, whatever the units of the columns.

    They come from the Hessian itself if it is small, from a sample of the rows if those are many,
    and from an estimate of its diagonal if the columns are many.
    """

    def __init__(self, problem: Problem, at: Evaluation) -> None:
        design = problem.design
        ridge = np.tile(np.append(np.full(design.features, problem.penalty.l2), 0.0), len(at.scores))
        typical = (at.curvature.sum(axis=1)[:, None] * np.append(design.variance, 1.0)).ravel()
        self._factor: Array | None = None
        self.is_exact, self.is_diagonal = False, len(ridge) > _LARGEST_HESSIAN
        if self.is_diagonal:
            self._scale = _inverse_root(typical + ridge)
            return
        stride = max(design.rows // max(_ROWS_FOR_A_FEATURE * design.features, _FEWEST_ROWS), 1)
        self.is_exact = stride == 1
        hessian = loss_hessian(design, at, stride).reshape(len(ridge), -1)
        # A sample can miss a rare column altogether.
        diagonal = ridge + (
            hessian.diagonal() if self.is_exact else np.maximum(hessian.diagonal(), typical / 8)
        )
        self._scale = _inverse_root(diagonal)
        hessian *= self._scale
        hessian *= self._scale[:, None]
        # Columns may depend on each other, and the classes' scores always do.
        for damping in (1e-12, 1e-8, 1e-4, len(ridge)):
            np.fill_diagonal(hessian, 1 + damping)
            self._factor, failed = dpotrf(hessian.T, clean=False)
            if not failed:
                break

    def whiten(self, gradient: Array) -> Array:
        scaled = gradient.ravel() * self._scale
        return np.asarray(scaled if self._factor is None else dtrsv(self._factor, scaled, trans=1))

    def restore(self, step: Array, outputs: int) -> Array:
        solved = step if self._factor is None else dtrsv(self._factor, step)
        return np.asarray(solved * self._scale).reshape(outputs, -1)


def _inverse_root(diagonal: Array) -> Array:
    return np.asarray(1 / np.sqrt(np.where(diagonal > 1e-300, diagonal, np.inf)))


class SmoothStep:
    def __init__(self, problem: Problem, tol: float) -> None:
        self._problem, self._tol = problem, tol
        self._whitening: Whitening | None = None
        self._is_near = False

    def __call__(self, parameters: Array, at: Evaluation, value: float) -> tuple[Array, float]:
        """The step, and the decrease that the slope along it promises."""
        problem, outputs = self._problem, len(parameters)
        gradient = problem.gradient(parameters, at.gradient)
        if self._whitening is None or self._whitening.is_exact or not self._is_near:
            self._whitening = Whitening(problem, at)
        whitening = self._whitening
        whitened = whitening.whiten(gradient)
        distance = math.sqrt(whitened @ whitened / value)
        self._is_near = distance < 0.1

        def product(vector: Array) -> Array:
            return whitening.whiten(problem.hessian_times(at, whitening.restore(vector, outputs)))

        solved = None
        # Far from the minimum, a sampled Hessian is as good a guide as the true one.
        if not whitening.is_exact and distance > 0 and (whitening.is_diagonal or distance < 0.2):
            # No finer than the next Newton step, or `tol`, can make use of.
            accuracy = min(0.3, max(distance, 0.1 * self._tol / distance, 1e-4))
            solved = newton_step(product, whitened, accuracy, _MOST_PRODUCTS)
        step = whitening.restore(-whitened if solved is None else solved, outputs)
        if not problem.design.centred:
            step[:, -1] = 0.0
        if outputs > 1:
            # Adding one vector to all classes leaves the loss alone, and the penalty wants their sum at zero.
            step -= (parameters + step).mean(axis=0)
        return step, -float(np.vdot(gradient, step))
