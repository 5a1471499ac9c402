"""L-BFGS, in variables that the Hessian at the start has whitened."""

import numpy as np

from thalweg.linear.arrays import Array
from thalweg.linear.logistic.problem import Problem
from thalweg.linear.logistic.whitening import Whitening


def approach(problem: Problem, parameters: Array, tol: float, max_iter: int) -> int:
    """Move `parameters` towards the minimum. Returns the number of iterations."""
    # Imported here because it takes longer than most fits.
    from thalweg.solvers.minimizing import minimize

    whitening = Whitening(problem, problem.loss.at(problem.scores(parameters)))
    is_close = False

    def evaluate(move: Array) -> tuple[float, Array]:
        nonlocal is_close
        moved = parameters + whitening.restore(move, len(parameters))
        at = problem.loss.at(problem.scores(moved))
        value, gradient = problem.value(moved, at), whitening.whiten(problem.gradient(moved, at.gradient))
        # Rounding, separable classes and the verdict on the end point are left to Newton's loop.
        is_close = float(gradient @ gradient) <= max(tol, 1e-6) ** 2 * value or value < 1e-4
        return value, gradient

    def stop_when_close(_: Array) -> None:
        if is_close:
            raise StopIteration

    start = np.zeros(parameters.size)
    result = minimize(
        evaluate, start, (), "l-bfgs", True, callback=stop_when_close, options={"maxiter": max_iter}
    )
    parameters += whitening.restore(result.x, len(parameters))
    return int(result.nit)
