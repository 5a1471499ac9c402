"""`find_root`: Newton's method for one equation or a system, with safeguards.

A step must lower the residual, so there is no cycle. Once one equation has changed sign, steps stay within
that bracket. Where the method comes to rest away from a root, it starts again further and further out.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult

from thalweg.solvers.differences import Array, Differences
from thalweg.solvers.equations import Equations
from thalweg.solvers.formulas import Formula

_MESSAGES = {
    "root": "Found a root.",
    "stalled": "Found no root: the residual stops falling at {size:.3g}. There may be none; otherwise start"
    " elsewhere, and check jac if you gave one.",
    "jump": "Found no root: at x the function has a pole, a jump or a hole. Start elsewhere.",
    "flat": "Found no root that can be trusted: the residual only fades away, or is zero all around x, as"
    " happens by rounding far out on a tail. Start elsewhere.",
    "not finite": "The function is not finite at the start. Start where it is defined.",
    "maxiter": "Stopped after {steps} steps with the residual at {size:.3g}. Raise maxiter, or start nearer.",
}
_RESTARTS = 24
_PATIENCE = 30
# Not round numbers, which would lead from one root of sin x to another.
_FURTHER_OUT = (1.0137, 1.618)


class _Visit(NamedTuple):
    x: Array
    residuals: Array
    jacobian: Array
    move: str


def find_root(
    fun: Callable[..., Any] | str | Sequence[str | Formula],
    x0: Any,
    args: tuple[Any, ...] = (),
    *,
    jac: Callable[..., Any] | None = None,
    xtol: float = 1e-13,
    maxiter: int = 2000,
    path: bool = False,
) -> OptimizeResult:
    """Solve fun(x) = 0 by Newton's method from `x0`, which is a number, an array or a torch tensor.

    `fun` is a function `fun(x, *args)`, a formula or equation such as "x = cos x", or a list of formulas.
    Without `jac`, derivatives are exact for formulas, autograd's for a tensor, or else finite differences.

    `success` means that a relative change of `xtol` in x, or the function's own rounding, accounts for the
    residual `fun`. Otherwise `message` says what happened, and `reason` says it in a word. With `path=True`
    the result has, for the start and each step, `path`, `path_values`, `path_slopes` and `path_moves`.

    >>> round(float(find_root("x^2 = 2", 1).x), 12)
    1.414213562373
    """
    if not 0 <= xtol < 1 or maxiter < 0:
        raise ValueError(f"xtol must be in [0, 1) and maxiter at least 0, not {xtol} and {maxiter}.")
    # Trial points may lie where the function overflows or is undefined.
    with np.errstate(all="ignore"):
        equations = Equations(fun, x0, args if isinstance(args, tuple) else (args,), jac)
        search = _Search(equations, xtol, maxiter)
        reason, visits = search.run()
    end = visits[-1]
    # One equation in one number has plain numbers for its values and slopes.
    shape = np.shape(x0)
    is_plain = equations.size == 1 and not shape
    result = OptimizeResult(
        message=_MESSAGES[reason].format(size=np.abs(end.residuals).max(), steps=maxiter),
        success=reason == "root",
        reason=reason,
        x=equations.restore(end.x),
        fun=end.residuals[0] if is_plain else end.residuals,
        nit=search.steps,
        nfev=equations.evaluations + 1,
    )
    if equations.variables:
        result.variables = equations.variables
    if path:
        points, values, slopes, moves = map(np.array, zip(*visits, strict=True))
        result.path, result.path_moves = points.reshape(len(visits), *shape), moves.tolist()
        result.path_values, result.path_slopes = (
            (values.ravel(), slopes.ravel()) if is_plain else (values, slopes)
        )
    return result


class _Search:
    def __init__(self, equations: Equations, xtol: float, maxiter: int) -> None:
        self.equations, self.xtol, self.maxiter = equations, max(xtol, 4e-16), maxiter
        self.is_scalar = equations.size == len(equations.start) == 1
        self.typical = np.where(equations.start == 0, 1.0, np.abs(equations.start))
        self.visits: list[_Visit] = []
        self.steps = 0
        self.bracket: tuple[_Visit, _Visit] | None = None

    def run(self) -> tuple[str, list[_Visit]]:
        """Why the search ended, and the way there. After a failure, that is the way from the user's start."""
        start = self.equations.start
        self._visit(start, self.equations.residuals(start), "start")
        if not np.isfinite(self.visits[0].residuals).all():
            return "not finite", self.visits
        reason = self._attempt()
        if reason in ("root", "maxiter"):
            return reason, self.visits
        first_attempt = list(self.visits)
        for x in self._restarts():
            if self.steps < self.maxiter and np.isfinite(residuals := self.equations.residuals(x)).all():
                self._visit(x, residuals, "restart")
                if self._attempt() == "root":
                    return "root", self.visits
        return reason, first_attempt

    def _restarts(self) -> Iterator[Array]:
        start, generator = self.equations.start, np.random.default_rng(0)
        for attempt in range(_RESTARTS // 2):
            direction = np.ones(1) if len(start) == 1 else generator.normal(size=len(start))
            move = 0.45 * 2.0**attempt * np.maximum(np.abs(start), 1) * direction
            yield from (start + move, start - move)

    def _visit(self, x: Array, residuals: Array, move: str) -> None:
        new = _Visit(x, residuals, self.equations.jacobian(x), move)
        if self.is_scalar and self.visits:
            if self.equations.is_differenced:
                new = _with_secant(new, self.visits[-1])
            ends = self.bracket or self.visits[-1:]
            opposite = [end for end in ends if np.sign(end.residuals[0]) == -np.sign(residuals[0])]
            self.bracket = (opposite[0], new) if opposite else None
        self.steps += move != "start"
        self.visits.append(new)

    def _attempt(self) -> str:
        """Descend from the last visit. A zero that is only approached, and never reached, is no root."""
        reason = self._descend()
        if reason == "root" and self._is_beside_hole():
            return "jump"
        if reason == "root" and self.equations.size >= len(self.typical) > 1 and self._has_run_off():
            return "flat"
        return reason

    def _descend(self) -> str:
        """Step on from the last visit until there is a reason to stop."""
        weights = _weights(self.visits[-1])
        lengths = [np.inf, np.inf]
        patience = _PATIENCE
        while not self._is_explained(here := self.visits[-1], self._scale(here.x)).all():
            if self.steps >= self.maxiter:
                return "maxiter"
            step = _newton_step(here, weights)
            trial = self._within_bracket(step, lengths[-2]) if self.bracket else self._downhill(step, weights)
            if trial is None:
                return self._verdict(is_converged=self.bracket is not None)
            self._visit(*trial)
            lengths.append(float(np.abs(trial[0] - here.x).max()))
            if self.bracket is not None:
                continue
            is_shorter = lengths[-1] <= 0.99 * lengths[-2]
            if is_shorter and _size(trial[1], weights) > 0.999 * _size(here.residuals, weights):
                if (patience := patience - 6) <= 0:
                    return self._verdict(is_converged=False)
            # Full steps that do not shorten are running off along a tail.
            elif not is_shorter and trial[2] == "newton" and (patience := patience - 1) <= 0:
                return "flat"
        self._polish(weights)
        return self._verdict(is_converged=True)

    def _polish(self, weights: Array) -> None:
        """One more step usually brings the last digits."""
        here = self.visits[-1]
        x = here.x + _newton_step(here, weights)
        if self.steps < self.maxiter and (np.abs(x - here.x) <= 1e-6 * self._scale(here.x)).all():
            residuals = self.equations.residuals(x)
            if _size(residuals, weights) < _size(here.residuals, weights):
                self._visit(x, residuals, "newton")

    def _scale(self, x: Array, share: float = 1e-4) -> Array:
        """The size of each variable, which near zero is a share of its size at the start."""
        return np.maximum(np.abs(x), share * np.minimum(self.typical, 1))

    def _is_explained(self, here: _Visit, scale: Array) -> Any:
        """For each equation, whether a change of xtol in x accounts for its residual."""
        return np.abs(here.residuals) <= self._slack(here, scale)

    def _slack(self, here: _Visit, scale: Array) -> Array:
        slack: Array = np.nan_to_num(np.abs(here.jacobian), posinf=0) @ (self.xtol * scale)
        return slack

    def _downhill(self, step: Array, weights: Array) -> tuple[Array, Array, str] | None:
        here = self.visits[-1]
        size, fraction = _size(here.residuals, weights), 1.0
        reach = np.abs(step / np.maximum(np.abs(here.x), self.typical)).max()
        crossing = None
        while np.isfinite(reach) and fraction * np.abs(step / self._scale(here.x)).max() > 1e-16:
            x = here.x + fraction * step
            residuals = self.equations.residuals(x)
            # A nearly flat tangent points far away: go there only if it really lands on a root.
            is_far = fraction * reach > 10
            if _size(residuals, weights) < size * (1e-3 if is_far else 1 - 1e-4 * min(fraction, 1e-4)):
                return x, residuals, "newton" if fraction == 1 else "damped"
            has_crossed = self.is_scalar and -np.inf < residuals[0] * np.sign(here.residuals[0]) < 0
            if is_far and has_crossed:
                crossing = x, residuals, "newton"
            # For x² = 1e30 a near step is lost in rounding, but the far one brackets the root.
            elif crossing is not None and residuals[0] == here.residuals[0]:
                return crossing
            fraction = 2 / reach if is_far else fraction / 2
        return None

    def _within_bracket(self, step: Array, earlier_length: float) -> tuple[Array, Array, str] | None:
        assert self.bracket is not None
        low, high = sorted(float(end.x[0]) for end in self.bracket)
        x, move = self.visits[-1].x + step, "newton"
        if high - low <= self.xtol * self._scale(self.visits[-1].x)[0]:
            return None
        if not (low < x[0] < high and abs(step[0]) <= earlier_length / 2):
            x, move = np.array([low / 2 + high / 2]), "bisection"
        residuals = self.equations.residuals(x)
        return (x, residuals, move) if np.isfinite(residuals).all() else None

    def _verdict(self, is_converged: bool) -> str:
        """A root must also stand out: poles, jumps and tails that round to zero do not."""
        here, self.bracket = self.visits[-1], None
        sizes = np.abs(here.residuals)
        scale = self._scale(here.x, share=1.0)
        direction = scale * np.cos(np.arange(len(here.x)))

        def stands_out(distance: float) -> bool:
            beside = np.abs(
                [self.equations.residuals(here.x + side * distance * direction) for side in (1, -1)]
            )
            return bool(np.isfinite(beside).any() and not (beside <= 10 * sizes).any())

        if is_converged and stands_out(max(1e-6, 100 * self.xtol)):
            return "root"
        # Noise is measured to one side, where a jump at x cannot pass for it.
        beside = here.x + 1e-10 * scale
        if all(
            sizes[i] <= 4 * self._noise(beside, i) for i in np.flatnonzero(~self._is_explained(here, scale))
        ):
            if stands_out(1e-3) or stands_out(0.1):
                return "root"
            if sizes.max() < 1e-9:
                return "flat"
        return "jump" if is_converged else "stalled"

    def _is_beside_hole(self) -> bool:
        """Whether the residual falls on towards a round number where there is no value: x ln x at 0."""
        here = self.visits[-1]
        hole = here.x.round(6)
        if (hole == here.x).all() or np.isfinite(self.equations.residuals(hole)).all():
            return False
        # A true root beside a hole, as of ln x = -30, has larger residuals on the way there.
        halfway, weights = (here.x + hole) / 2, _weights(here)
        is_no_worse = _size(self.equations.residuals(halfway), weights) <= _size(here.residuals, weights)
        return is_no_worse or bool((halfway == hole).all())

    def _has_run_off(self) -> bool:
        """Whether a system is met only as one variable goes to infinity, while the others pin the rest."""
        here = self.visits[-1]
        # xy = 1 and x = 0: the residuals are tiny, but each step would still double y.
        if (np.abs(_newton_step(here, _weights(here))) > 1e-2 * np.maximum(np.abs(here.x), 1)).any():
            return True
        allowed = 10 * np.abs(here.residuals) + self._slack(here, self._scale(here.x, share=1.0))

        def sizes_with(index: int, value: float) -> Array:
            return np.abs(self.equations.residuals(np.where(np.arange(len(here.x)) == index, value, here.x)))

        # y = e^x and y = 0: x is free further out but not further in, unlike on a line of roots.
        return any(
            all((sizes_with(index, factor * value) <= allowed).all() for factor in _FURTHER_OUT)
            and any((sizes_with(index, inner) > allowed).any() for inner in (0, np.sign(value)))
            for index, value in enumerate(here.x)
            if abs(value) > 1
        )

    def _noise(self, x: Array, index: np.intp) -> float:
        def equation(x: Array) -> float:
            return float(self.equations.residuals(x)[index])

        return Differences(equation, len(x)).measure_noise(x, equation(x))


def _with_secant(new: _Visit, last: _Visit) -> _Visit:
    """Near a multiple root differences overstate the slope, and the last step is the finer difference."""
    secant = (new.residuals - last.residuals) / (new.x - last.x)
    is_finer = abs(new.x - last.x) < 1e-6 * max(abs(new.x[0]), 1) and 0 < secant / new.jacobian < 0.9
    return new._replace(jacobian=secant.reshape(1, 1)) if is_finer else new


def _weights(here: _Visit) -> Array:
    """Factors with which each equation counts alike, whatever its units."""
    rows = np.abs(here.jacobian).max(axis=1)
    return 1 / np.where((rows > 1e-150) & np.isfinite(rows), rows, 1.0)


def _size(residuals: Array, weights: Array) -> float:
    return float(np.hypot.reduce(residuals * weights, initial=0.0))


def _newton_step(here: _Visit, weights: Array) -> Array:
    """By least squares, so that a singular Jacobian still gives the step that it can."""
    matrix = here.jacobian * weights[:, None]
    if not np.isfinite(matrix).all():
        return np.full(len(here.x), np.nan)
    columns = np.abs(matrix).max(axis=0)
    columns[columns == 0] = 1
    step: Array = np.linalg.lstsq(matrix / columns, -here.residuals * weights)[0] / columns
    return step
