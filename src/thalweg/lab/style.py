"""How methods and losses look, alike in the figures and on the page."""

from collections.abc import Sequence
from math import isfinite
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thalweg.lab.results import Result
from thalweg.lab.runs import Array

if TYPE_CHECKING:
    from thalweg.lab.comparison import Comparison

# Okabe and Ito's colours for colour-blind readers, less the yellow, which is lost on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#222222", "#56B4E9")
DASHES = ((), (5, 2), (1, 1.6), (5, 1.6, 1, 1.6), (9, 2))
MARKERS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "pentagon")
TERRAIN = ("#aebfcf", "#fbfcfd")
"""From the lowest ground to the highest. It has no hue to compete with the paths."""

_FEATURED = 6
_FAMILIAR = ("adam", "momentum", "sgd")


class Style(NamedTuple):
    """Colour is never the only difference between two methods."""

    colour: str
    dash: tuple[float, ...]
    marker: str


def style(index: int) -> Style:
    return Style(COLOURS[index % len(COLOURS)], DASHES[index % len(DASHES)], MARKERS[index % len(MARKERS)])


def featured(results: Sequence[Result]) -> list[Result]:
    """Few enough to tell apart: the leaders, and the methods that everyone knows."""
    familiar = [each for each in results if each.name in _FAMILIAR]
    chosen = list(dict.fromkeys([*results[:3], *familiar, *results]))[:_FEATURED]
    return [each for each in results if each in chosen]


def styles(results: Sequence[Result]) -> dict[str, Style]:
    return {
        each.name: style(index) for index, each in enumerate(dict.fromkeys([*featured(results), *results]))
    }


class LossAxis(NamedTuple):
    """Values are drawn less `baseline`, and kept between `low` and `high`."""

    label: str
    baseline: float
    low: float
    high: float
    log: bool

    def place(self, values: Array | Sequence[float]) -> Array:
        """A value that is not finite has no place."""
        values = np.asarray(values, float)
        return np.where(np.isfinite(values), np.clip(values - self.baseline, self.low, self.high), np.nan)


def loss_axis(comparison: "Comparison") -> LossAxis:
    problem, target = comparison.problem, comparison.target
    first = comparison[0].reported.first
    fall = abs(first - target) or 1.0
    sound = [each for each in comparison if each.outcome != "diverged" and isfinite(each.final)]
    lowest = min([first, target, *(each.reported.lowest for each in sound)])
    if comparison[0].standard.is_bottomless:
        return LossAxis(problem.measure, 0.0, target - fall, first + fall / 2, log=False)
    if problem.noisy:
        is_wide = lowest > 0 and first > 8 * lowest
        return LossAxis(problem.measure, 0.0, lowest, 2 * first if is_wide else first + fall / 2, is_wide)
    baseline = min(lowest, target - 1e-7 * fall)
    if lowest >= 0 and 0 < target < 1e-2 * fall and (problem.minimum == 0 or lowest < 1e-2 * target):
        baseline = 0.0
    label = f"{problem.measure} above the lowest" if baseline else problem.measure
    return LossAxis(label, baseline, 1e-4 * (target - baseline), 100 * (first - baseline), log=True)
