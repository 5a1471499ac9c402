"""The objective as a function of the parameters, which are [output, feature] with the intercepts last."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from thalweg.linear.arrays import Array
from thalweg.linear.design import Design, make_design
from thalweg.linear.logistic.loss import Evaluation, Loss
from thalweg.linear.penalty import Penalty

SLIGHT_CANCELLATION = 1e3


@dataclass(frozen=True)
class Problem:
    """Without an intercept, the last column of the parameters stays zero."""

    design: Design
    loss: Loss
    penalty: Penalty

    def scores(self, parameters: Array) -> Array:
        if not parameters[:, :-1].any():
            return np.repeat(parameters[:, -1:], self.design.rows, axis=1)
        scores = self.design.times(np.ascontiguousarray(parameters[:, :-1]))
        scores += parameters[:, -1:]
        return scores

    def centred_on(self, at: Evaluation) -> tuple["Problem", Array]:
        """The same problem about the mean of the rows that are not yet fitted, and how far that mean lies."""
        design = make_design(self.design.X, np.abs(at.gradient).sum(axis=0) + 1e-300, True)
        return replace(self, design=design), design.offset - self.design.mean

    def value(self, parameters: Array, at: Evaluation) -> float:
        return at.value + self.penalty.value(parameters[:, :-1])

    def cancellation(self, parameters: Array, scores: Array) -> float:
        """How many times the scores the largest term is, in a typical row. A Hessian loses its square."""
        design, coef = self.design, parameters[:, :-1]
        if len(coef) > 1:
            coef, scores = coef - coef.mean(axis=0), scores - scores.mean(axis=0)
        sizes = np.abs(coef).max(axis=0) * design.sizes()
        if sizes.max() < SLIGHT_CANCELLATION:
            return 1.0
        terms = design.times(np.abs(coef).max(axis=0, keepdims=True) * (sizes == sizes.max()))
        terms -= np.median(terms) * design.centred
        return float(np.median(np.abs(terms)) / max(np.median(np.abs(scores)), 1.0))

    def gradient(self, parameters: Array, by_score: Array) -> Array:
        """The gradient of the loss and the L2 penalty, from that of the loss by each score."""
        return self._with_ridge(self.design.correlate(by_score), by_score.sum(axis=1), parameters)

    def hessian_times(self, at: Evaluation, step: Array) -> Array:
        if len(step) > 1:
            return self.gradient(step, at.curve(self.scores(step)))
        return self._with_ridge(*self.design.curve(step[0, :-1], step[0, -1], at.curvature[0]), step)

    def _with_ridge(self, by_coef: Array, by_intercept: Array | float, parameters: Array) -> Array:
        gradient = np.empty(parameters.shape)
        np.multiply(parameters, self.penalty.l2, out=gradient)
        gradient[:, :-1] += by_coef
        gradient[:, -1] = by_intercept if self.design.centred else 0.0
        return gradient


def loss_hessian(design: Design, at: Evaluation, stride: int = 1) -> Array:
    """[output, parameter, output, parameter], estimated from every `stride`th row."""
    outputs, size = at.loss.outputs, design.features + 1
    if outputs == 1:
        hessian = design.gram(at.curvature[0], stride).reshape(1, size, 1, size)
    else:
        hessian = np.zeros((outputs, size, outputs, size))
        for first, second in combinations(range(outputs), 2):
            block = design.gram(at.coupling(first, second), stride)
            hessian[first, :, second] = hessian[second, :, first] = -block
            hessian[first, :, first] += block
            hessian[second, :, second] += block
    if not design.centred:
        hessian[:, -1] = hessian[..., -1] = 0.0
    hessian *= stride
    return hessian
