"""SGD's objective on a whole table, as a function of the user's coefficients."""

from dataclasses import dataclass
from typing import NamedTuple

from thalweg.linear.arrays import Array
from thalweg.linear.design import Design
from thalweg.linear.penalty import Penalty
from thalweg.linear.stochastic.losses import row_slopes, total_loss


class Point(NamedTuple):
    coef: Array
    intercept: float
    predictions: Array
    value: float


@dataclass(frozen=True)
class Objective:
    design: Design
    y: Array
    factors: Array
    """The rows' weights, with a mean near 1."""
    loss: int
    epsilon: float
    penalty: Penalty
    unit: float
    """Values are divided by this, so that a constant model's is about 1."""

    def at(self, coef: Array, intercept: float) -> Point:
        predictions = self.predict(coef, intercept)
        return Point(coef, intercept, predictions, self.value(coef, predictions))

    def predict(self, coef: Array, intercept: float) -> Array:
        predictions: Array = self.design.times(coef[None])[0] + (intercept + coef @ self.design.offset)
        return predictions

    def value(self, coef: Array, predictions: Array) -> float:
        loss: float = total_loss(self.loss, predictions, self.y, self.factors, self.epsilon)
        return (loss / len(self.y) + self.penalty.value(coef)) / self.unit

    def slopes(self, predictions: Array) -> Array:
        """The derivatives of the mean loss by each prediction."""
        slopes: Array = row_slopes(self.loss, predictions, self.y, self.factors, self.epsilon)
        return slopes
