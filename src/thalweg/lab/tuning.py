"""Choose the learning rates to try. Every method gets the same number, in the same rounds."""

from collections.abc import Sequence
from math import ceil

import numpy as np

from thalweg.lab.judging import Standard
from thalweg.lab.runs import Trial

_LATER_ROUNDS = 4
_EXTREME_EXPONENT = 100


def round_sizes(trials: int, first: int | None = None) -> list[int]:
    """A coarse grid with about two fifths of the budget, then rounds that widen or refine it."""
    first = first or min(trials, max(3, ceil(0.4 * trials)))
    later = [len(share) for share in np.array_split(np.arange(trials - first), _LATER_ROUNDS)]
    return [first, *filter(None, later)]


def first_grid(usual_lr: float, count: int) -> list[float]:
    """At most a decade apart and seven decades wide. Defaults are cautious, so it centres above them."""
    half_width = min(count - 1, 7) / 2
    return _rates(np.log10(usual_lr) + min(count / 4, 1.5) + np.linspace(-half_width, half_width, count))


def best_of(trials: Sequence[Trial], standard: Standard) -> int:
    """The index of the best among trials in order of rate."""
    return _best_first(trials, standard)[0]


def next_rates(trials: Sequence[Trial], standard: Standard, count: int) -> list[float]:
    """Beyond the edge if the best rate lies there; otherwise between the best rates so far."""
    exponents = np.log10(np.array([trial.lr for trial in trials], float))
    order = _best_first(trials, standard)
    if order[0] in (0, len(trials) - 1) and abs(exponents[order[0]]) < _EXTREME_EXPONENT:
        # Strides grow with the grid, so that a badly scaled problem is reached in few rounds.
        reach = max(count, np.ptp(exponents) / 2)
        beyond = np.arange(1, count + 1) * reach / count
        return _rates(exponents[order[0]] + (-beyond if order[0] == 0 else beyond))
    places = np.argsort(order)
    promise = np.diff(exponents) / (1.0 + np.minimum(places[:-1], places[1:])) ** 1.5
    pieces = np.ones(len(promise), int)
    for _ in range(count):
        pieces[np.argmax(promise / pieces)] += 1
    gaps = zip(exponents, exponents[1:], pieces + 1, strict=False)
    return _rates(np.concatenate([np.linspace(low, high, points)[1:-1] for low, high, points in gaps]))


def _best_first(trials: Sequence[Trial], standard: Standard) -> list[int]:
    def key(index: int) -> tuple[float, ...]:
        trial = trials[index]
        if standard.has_diverged(trial):
            # Among failures, only a smaller rate holds any promise.
            return (1, index)
        # Among equals, such as rates too small to change the value at all, the larger holds more.
        return (0, *standard.score(trial), -index)

    return sorted(range(len(trials)), key=key)


def _rates(exponents: Sequence[float] | np.ndarray) -> list[float]:
    # Three digits, so that the rate printed in the table is the rate that ran.
    return [float(f"{10.0**exponent:.3g}") for exponent in exponents]
