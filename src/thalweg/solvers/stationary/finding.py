"""`stationary_points`: exactly if that can be done in time, otherwise numerically."""

import time
from dataclasses import replace

from thalweg.solvers.formulas import Formula, parse_formula
from thalweg.solvers.stationary import limited
from thalweg.solvers.stationary.results import StationaryPoints
from thalweg.solvers.stationary.searching import search

# The rest of the time is kept for the convexity and the singular points of a numerical result.
_SHARE_FOR_SOLVING = 0.75


def stationary_points(formula: str | Formula, *, time_limit: float = limited.SECONDS) -> StationaryPoints:
    """Find and classify the points inside a formula's domain where its gradient is zero.

    The equations are solved exactly where that takes no more than `time_limit` seconds; otherwise, or if the
    limit is 0, the points are searched for numerically. The result says which, and whether it is complete.

    >>> [(point.x.tolist(), point.kind) for point in stationary_points("x^3 - 3x + y^2")]
    [([-1.0, 0.0], 'saddle'), ([1.0, 0.0], 'minimum')]
    """
    if not isinstance(formula, Formula):
        formula = parse_formula(formula)
    limited.check_limit(time_limit)
    if not formula.variables:
        raise ValueError(f'"{formula.text}" is a constant. Give a formula with a variable, such as x^2 - 2x.')
    started = time.monotonic()
    found: StationaryPoints | None
    found, trouble = limited.run("solve_exactly", (formula,), _SHARE_FOR_SOLVING * time_limit)
    if found is not None:
        return _noted(
            found, trouble and f"SymPy {trouble} after finding the points, so less is decided about them."
        )
    remaining = time_limit - (time.monotonic() - started)
    found = search(formula)
    found = limited.run("sharpen", (formula, found), remaining).answer or found
    return _noted(
        _complete_if_unique(found), f"SymPy {trouble or 'has no sure way to solve these equations'}."
    )


def _noted(found: StationaryPoints, note: str | None) -> StationaryPoints:
    return replace(found, notes=(*found.notes, note)) if note else found


def _complete_if_unique(found: StationaryPoints) -> StationaryPoints:
    """The stationary points of a convex function form a convex set, so an isolated one is the only one."""
    if (found.convex or found.concave) and len(found) == 1 and found[0].is_regular and not found.curves:
        return replace(found, complete=True)
    return found
