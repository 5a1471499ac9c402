"""The one standard by which rates are tuned and methods are ranked."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isfinite
from statistics import fmean

from thalweg.lab.problems import ArrayProblem, Problem
from thalweg.lab.runs import Array, Trial

_BOTTOMLESS = 1e12
_WILD_CLIMB = 100


@dataclass(frozen=True)
class Standard:
    """`floor` is finite for a function with no lower bound: a run that ends below it has run away."""

    target: float
    floor: float = -inf
    is_bottomless: bool = False
    """Whether the function fell without bound and no run found a minimum."""

    def has_diverged(self, trial: Trial) -> bool:
        """Whether a run broke down, ran away, or ended worse than it began."""
        return trial.final > trial.first or trial.lowest < self.floor

    def overshoots(self, trial: Trial) -> bool:
        """Whether a run first climbs a hundred times farther than it has to fall."""
        return trial.highest - trial.first > _WILD_CLIMB * abs(trial.first - self.target)

    def evaluations(self, trial: Trial) -> float:
        taken = None if self.has_diverged(trial) else trial.to_target(self.target, "evaluations")
        return inf if taken is None else fmean(taken)

    def score(self, trial: Trial) -> tuple[float, float]:
        """Lower is better. Without noise speed decides; with it, a quick run may end at a worse loss."""
        final = inf if trial.lowest < self.floor else trial.final
        return (final, self.evaluations(trial)) if trial.noisy else (self.evaluations(trial), final)


def set_standard(problem: Problem, trials: Sequence[Trial], target: float | None) -> Standard:
    """Unless given, the target leaves `problem.tolerance` of the fall from the start to the best value.

    It is the same for every method, and moves with any offset or scale of the function.
    """
    first = fmean(trial.first for trial in trials)
    if target is not None and target >= first:
        raise ValueError(
            f"The {problem.measure} is already {first:.6g} at the start. Set a lower target than {target:g}."
        )
    scale, floor = max(abs(first), 1.0), -inf
    if any(trial.lowest < first - _BOTTOMLESS * scale for trial in trials):
        trials = [
            trial for trial in trials if trial.has_settled and trial.lowest > first - _BOTTOMLESS * scale
        ]
        if not trials:
            return Standard(first - 10 * scale if target is None else target, is_bottomless=True)
        lowest = min(trial.lowest for trial in trials)
        floor = lowest - 1e-3 * (first - lowest)
    best = min([first, *(trial.final for trial in trials if isfinite(trial.final))])
    if problem.minimum is not None and not problem.noisy:
        best = problem.minimum
    if target is not None:
        return Standard(target, floor)
    if best >= first:
        # Nothing improved on the start, and standing still must not count as arriving.
        return Standard(first - problem.tolerance * scale, floor)
    left = problem.tolerance * (first - best)
    if isinstance(problem, ArrayProblem) and not problem.noisy:
        near = _value_near(problem, min(trials, key=lambda trial: trial.final).runs[0].end) - best
        left = max(near, problem.tolerance * left) if near < left else left
    return Standard(best + left, floor)


def _value_near(problem: ArrayProblem, end: Array | None) -> float:
    """The value as near to the best point as the tolerance would demand of a quadratic.

    From a start high on a steep wall, a millionth of the fall can still be far from the minimum.
    """
    if end is None:
        return inf
    return float(problem.surface(end + problem.tolerance**0.5 * (problem.start - end)))
