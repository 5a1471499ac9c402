"""The loop: take a step, search along it, and say why it ended."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from thalweg.linear.arrays import Array
from thalweg.linear.logistic.loss import Evaluation
from thalweg.linear.logistic.problem import Problem

Outcome: TypeAlias = Literal["converged", "separable", "flat", "stuck", "max_iter", "cancelling"]
Step: TypeAlias = Callable[[Array, Evaluation, float], tuple[Array, float]]

# A change in the objective of this relative size is rounding.
_NOISE = 1e-14
# Near a minimum steps shrink. Towards a minimum at infinity, each moves some score by about 1.
_LONG = 0.25
# A far-out row can hold back a whole column with little more than this share of the curvature along a step.
_SAY = 1e-6
# A long step that gains no more than this share of the objective is on such a way.
FLAT = 1e-8
# An intercept that has moved by this much is the score at a centre which far-out rows have dragged away.
_OFF_CENTRE = 100


def descend(
    problem: Problem, parameters: Array, method: Callable[[Problem, float], Step], tol: float, max_iter: int
) -> tuple[int, Outcome]:
    """Minimise in place, until a step promises less than `tol` squared of the objective."""
    loss = problem.loss
    at = loss.at(problem.scores(parameters))
    value, last = problem.value(parameters, at), np.inf
    has_run_off = is_long = False
    given, propose, settled = problem, method(problem, tol), np.zeros(len(parameters))
    moved = np.zeros(problem.design.features)
    outcome: Outcome = "max_iter"
    count = 0
    while (count := count + 1) <= max_iter:
        if value < 1e-8 and not any(problem.penalty):
            outcome = "separable"
            break
        if given.design.centred and (is_long or np.abs(parameters[:, -1] - settled).max() > _OFF_CENTRE):
            # About such a centre, a column is the intercept over again to all the rows that still count.
            earlier, (problem, moved) = moved, given.centred_on(at)
            parameters[:, -1] += parameters[:, :-1] @ (moved - earlier)
            propose, settled = method(problem, tol), parameters[:, -1].copy()
        step, promised = propose(parameters, at, value)
        change = problem.scores(step)
        is_long = abs(promised) <= max(tol**2, FLAT) * value and _reach(at, change) > _LONG
        has_run_off = abs(promised) <= FLAT * value and (
            is_long or (has_run_off and not any(problem.penalty))
        )
        length, reached, new_value = _search(problem, parameters, at, value, step, change, promised)
        parameters += length * step
        is_spent = abs(promised) <= _NOISE * value and (promised > last / 4 or promised <= 0 or length == 0)
        if is_spent or (abs(promised) <= tol**2 * value and not is_long):
            outcome = "flat" if has_run_off else "converged"
            break
        if length == 0:
            outcome = "stuck"
            break
        at, value, last = reached, new_value, promised
    parameters[:, -1] -= parameters[:, :-1] @ moved
    return min(count, max_iter), outcome


def _reach(at: Evaluation, change: Array) -> float:
    """How far the step moves the score of any row whose curvature has a say in it."""
    moves = np.abs(change if len(change) == 1 else change - change[at.loss.own])
    influence = at.curvature * moves * moves
    return float(moves.max(where=influence > _SAY * influence.sum(), initial=0.0))


def _search(
    problem: Problem,
    parameters: Array,
    at: Evaluation,
    value: float,
    step: Array,
    change: Array,
    promised: float,
) -> tuple[float, Evaluation, float]:
    """How far to go along `step`. Scores are linear in it, so no trial reads X."""

    def trial(length: float) -> tuple[float, Evaluation, float]:
        reached = problem.loss.at(at.scores + length * change)
        return length, reached, problem.value(parameters + length * step, reached)

    best = trial(1.0)
    if value - best[2] > 0.55 * promised > _NOISE * value and problem.penalty.l1 == 0:
        # A parabola would have given half, so the curvature fades ahead.
        while best[0] < 4 and best[2] > 1e-8 and (further := trial(1.6 * best[0]))[2] < best[2]:
            best = further
        return best
    while not best[2] <= value - 1e-4 * best[0] * max(promised, 0.0) + _NOISE * value:
        if best[0] < 1e-30:
            return 0.0, at, value
        best = trial(best[0] / 3)
    return best
