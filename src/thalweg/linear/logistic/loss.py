"""The logistic loss as a function of the scores, which are [output, row].

Two classes have one output, the log-odds of the second. More have one output each.
"""

from functools import cached_property

import numpy as np

from thalweg.linear.arrays import Array


class Loss:
    """The weighted mean of -log(probability of the row's class)."""

    def __init__(self, codes: Array, class_count: int, weights: Array) -> None:
        self.codes, self.weights = codes, weights
        self.outputs = 1 if class_count == 2 else class_count
        self.class_shares = np.bincount(codes, weights, class_count)
        self.signs = 2.0 * codes - 1
        self.own = (codes, np.arange(len(codes)))

    def at(self, scores: Array) -> "Evaluation":
        return (_Binary if self.outputs == 1 else _Multinomial)(self, scores)

    def best_constant(self) -> Array:
        """The scores of the model that has only intercepts."""
        logs = np.log(np.maximum(self.class_shares, 1e-100))
        return np.diff(logs) if self.outputs == 1 else logs - logs.mean()

    def margins(self, scores: Array) -> Array:
        """By how much its own class outscores all others, for each row that has weight."""
        if self.outputs == 1:
            margins = self.signs * scores[0]
        else:
            others = scores.copy()
            others[self.own] = -np.inf
            margins = scores[self.own] - others.max(axis=0)
        return np.asarray(margins[self.weights > 0])


class Evaluation:
    """The loss at given scores. Derivatives are computed on demand, and include the row weights."""

    value: float

    def __init__(self, loss: Loss, scores: Array) -> None:
        self.loss, self.scores = loss, scores

    @property
    def gradient(self) -> Array:
        raise NotImplementedError

    @property
    def curvature(self) -> Array:
        """The second derivative by each score."""
        raise NotImplementedError

    def coupling(self, first: int, second: int) -> Array:
        """Minus the mixed derivative by two different outputs."""
        raise NotImplementedError

    def curve(self, change: Array) -> Array:
        """What a change in the scores adds to the gradient, to first order."""
        return np.asarray(self.curvature * change)


class _Binary(Evaluation):
    def __init__(self, loss: Loss, scores: Array) -> None:
        super().__init__(loss, scores)
        self._margins = loss.signs * scores[0]
        self._odds = np.exp(-np.abs(self._margins))
        self.value = float(loss.weights @ (np.log1p(self._odds) - np.minimum(self._margins, 0)))

    @cached_property
    def _likelier(self) -> Array:
        return np.asarray(1 / (1 + self._odds))

    @cached_property
    def gradient(self) -> Array:
        miss = np.maximum(self._odds, self._margins < 0) * self._likelier
        return np.asarray(-miss * self.loss.signs * self.loss.weights)[None]

    @cached_property
    def curvature(self) -> Array:
        return np.asarray(self._odds * self._likelier**2 * self.loss.weights)[None]


class _Multinomial(Evaluation):
    def __init__(self, loss: Loss, scores: Array) -> None:
        super().__init__(loss, scores)
        lowered = scores - scores.max(axis=0)
        odds = np.exp(lowered)
        own = odds[loss.own]
        odds[loss.own] = 0
        # The other classes are summed apart, so that a row fitted to 1e-20 still has a loss and a gradient.
        others = odds.sum(axis=0)
        odds[loss.own] = own
        self._probabilities, self._miss = odds / (own + others), others / (own + others)
        self.value = float(loss.weights @ (np.log1p(others + (own - 1)) - lowered[loss.own]))

    @cached_property
    def gradient(self) -> Array:
        gradient = self._probabilities.copy()
        gradient[self.loss.own] = -self._miss
        return np.asarray(gradient * self.loss.weights)

    @cached_property
    def curvature(self) -> Array:
        rest = 1 - self._probabilities
        rest[self.loss.own] = self._miss
        return np.asarray(self._probabilities * rest * self.loss.weights)

    def coupling(self, first: int, second: int) -> Array:
        return np.asarray(self._probabilities[first] * self._probabilities[second] * self.loss.weights)

    def curve(self, change: Array) -> Array:
        relative = change - change[self.loss.own]
        relative -= np.einsum("ki,ki->i", self._probabilities, relative)
        return np.asarray(self._probabilities * relative * self.loss.weights)
