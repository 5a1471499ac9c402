"""Run epochs of one rule on one table."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thalweg.linear.arrays import Array, aligned_zeros
from thalweg.linear.design import Design
from thalweg.linear.penalty import Penalty
from thalweg.linear.stochastic.epochs import Settings
from thalweg.linear.stochastic.losses import LOSSES
from thalweg.linear.stochastic.newton import leave_stall
from thalweg.linear.stochastic.objective import Objective, Point
from thalweg.linear.stochastic.order import shuffle, visits
from thalweg.linear.stochastic.printed import RuleState, print_rule
from thalweg.linear.stochastic.rates import Progress, Rates
from thalweg.linear.stochastic.scaling import Moments, ScaledColumns, Variables

if TYPE_CHECKING:
    from thalweg.linear.stochastic.estimator import Stochastic

# In units in which a constant model's objective is about 1.
_DIVERGED = 1e6
_USELESS = 0.5
# A stall is reported if this share of the objective, and this much in those units, is left to gain.
_SHORT, _NOTABLE = 0.05, 0.01
_MOST_NEWTON_STEPS = 50


@dataclass
class Memory:
    """What `partial_fit` carries from one call to the next."""

    seed: int
    rows: int = 0
    columns: Moments | None = None
    target: Moments | None = None
    source: str = ""
    """The printed rule that `states` belong to."""
    states: list[RuleState] = field(default_factory=list)
    steps: int = 0
    reported: tuple[Array, Array] | None = None


class Outcome(NamedTuple):
    epochs: int
    newton_steps: int
    trouble: str | None


class Trainer:
    """`target` is None if `y` holds class codes, which are not rescaled."""

    def __init__(
        self, model: "Stochastic", design: Design, y: Array, columns: Moments, target: Moments | None
    ) -> None:
        self._model, self._design = model, design
        self.rule = print_rule(model.rule, model.rule_options)
        loss = LOSSES[model.loss]
        l1_ratio = {"l1": 1.0, "l2": 0.0}.get(str(model.penalty), model.l1_ratio)
        self._penalty = Penalty.mixed(0.0 if model.penalty is None else model.alpha, l1_ratio or 0.0)
        centre, spread = (0.0, 1.0) if target is None else (target.mean, math.sqrt(target.variance) or 1.0)
        self._constant = centre
        slope = loss.slope(spread, model.epsilon)
        # A constant model's objective, roughly.
        self._unit = spread * slope
        if not model.rescale:
            centre, spread, slope, loss = (
                0.0,
                1.0,
                1.0,
                loss._replace(curvature=loss.curvature * slope / spread),
            )
        scaled_penalty = Penalty(self._penalty.l1 / slope, self._penalty.l2 * spread / slope)
        self._columns = ScaledColumns(design, columns, scaled_penalty, model.rescale)
        self.variables = Variables(self._columns.centre, self._columns.inverse_scale, centre, spread)

        self._order, self._per_visit = np.arange(design.rows), None
        if model.shuffle and model.batch_size and (found := visits(design, y)):
            self._order, counts = found
            self._per_visit = len(self._order) / design.rows / np.maximum(counts, 1)
        length = len(self._order)
        batch_size = min(int(model.batch_size or length), length)
        self.steps_per_epoch = -(-length // batch_size)
        automatic = model.eta0 == "auto"
        if not (automatic or "lr" in self.rule.rule.defaults):
            raise ValueError(f"eta0 sets a rule's option lr, which {self.rule.rule.name} does not have.")
        response = loss.curvature * self.rule.gain
        # One row at a time is noisy, so it goes at a quarter of the rate that a whole batch could.
        caution = 4 if batch_size == 1 else 1.5
        first = (
            1 / (caution * response * self._columns.curvature(batch_size, length))
            if automatic
            else float(model.eta0)
        )
        patience = 200 * self._columns.mean_square_length / batch_size
        self._rates = Rates(
            model.learning_rate, first, model.power_t, scaled_penalty.l2, max(patience, 100.0)
        )
        self._settings = Settings(
            *(loss.code, float(model.epsilon), float(spread), float(centre), 1 / slope, response * automatic),
            *(
                batch_size,
                design.centred,
                self._penalty.l1 > 0,
                self.rule.steps_everywhere,
                self.rule.rate_place,
            ),
        )
        self._work = aligned_zeros(5, design.features + 1)

    def start(self, weights: Array) -> RuleState:
        return self.rule.start(weights, self._rates.first)

    def continue_stream(self, state: RuleState, y: Array, factors: Array, seed: int, taken: int) -> None:
        """One epoch, after `taken` earlier steps. `factors` are the rows' weights, with a mean near 1."""
        rates = self._rates.for_epoch(taken, self.steps_per_epoch, is_stream=True, is_last=False)
        self._epoch(state, y, factors, rates, seed + taken)

    def converge(self, state: RuleState, y: Array, factors: Array, seed: int) -> Outcome:
        """Epochs until they stop helping."""
        model, steps = self._model, self.steps_per_epoch
        whole = self._objective(y, factors)
        progress = Progress(model.learning_rate, model.tol, model.n_iter_no_change, steps)
        trouble = (
            None
            if model.tol is None
            else f"it was still improving at max_iter={model.max_iter}. Raise max_iter."
        )
        for epoch in range(model.max_iter):
            rates = self._rates.for_epoch(epoch * steps, steps, False, epoch + 1 == model.max_iter)
            rates *= progress.cut
            objective = self._epoch(state, y, factors, rates, seed + epoch)
            if not model.shuffle:
                # On sorted rows the weights chase the latest ones, which flatters the running objective.
                objective = self._point(whole, self.rule.report(state)).value
            if progress.is_done(objective):
                trouble = None
                break
        if steps > 1 and model.tol is not None and not self.rule.has_rate:
            trouble = "this rule's steps do not follow a rate, so noise never dies down. Use batch_size=None."
        if objective > _USELESS and self._is_useless(whole, self.rule.report(state), objective):
            trouble = 'it ended worse than a constant model. Lower eta0, or leave it at "auto".'
        # The perceptron's objective is least with no coefficients at all, which is not the fit it is after.
        if trouble is None and model.tol is not None and model.loss != "perceptron":
            return Outcome(epoch + 1, *self._leave_stall(whole, state))
        return Outcome(epoch + 1, 0, trouble)

    def _epoch(self, state: RuleState, y: Array, factors: Array, rates: Array, seed: int) -> float:
        if self._model.shuffle:
            shuffle(self._order, seed)
        X, sparse = self._design.X, self._columns.is_sparse
        factors = factors if self._per_visit is None else factors * self._per_visit
        weights = self._work[0, : len(state.weights)]
        weights[:] = state.weights
        total = self.rule.epoch(sparse)(
            *((X.data, X.indices, X.indptr) if sparse else X, self._columns.table, y, factors),
            *(self._order, rates, self._settings),
            *(weights, state.buffers, state.scalars, self.rule.numbers.copy(), self._work[1:]),
        )
        state.weights[:] = weights
        objective = total / len(self._order) / (1.0 if self._model.rescale else self._unit)
        is_bounded = objective < _DIVERGED or objective < _DIVERGED * factors.mean()
        if not (is_bounded and np.isfinite(weights).all()):
            raise ValueError(
                f'SGD diverged at the learning rate {rates.max():.3g}. Lower eta0, or leave it at "auto".'
            )
        return objective

    def prune(self, weights: Array, y: Array, factors: Array) -> Array:
        """Under an L1 penalty, zero the smallest weights, as far as that lowers the objective.

        A rule follows gradients, so it leaves a coefficient that belongs at zero hovering near it.
        """
        if self._penalty.l1 == 0:
            return weights
        objective, sizes = self._objective(y, factors), np.append(np.abs(weights[:-1]), np.inf)
        thresholds = [*(sizes[:-1].max() * 0.5 ** np.arange(14)), 0.0]
        candidates = (weights * (sizes > threshold) for threshold in thresholds)
        return np.asarray(min(candidates, key=lambda candidate: self._point(objective, candidate).value))

    def _is_useless(self, objective: Objective, weights: Array, running: float) -> bool:
        constant = objective.value(np.zeros(0), np.full(self._design.rows, self._constant))
        limit = max(1.25 * constant, _USELESS)
        return running > limit and self._point(objective, weights).value > limit

    def _leave_stall(self, objective: Objective, state: RuleState) -> tuple[int, str | None]:
        """If SGD has stalled, go on by Newton's steps. Gives their number, and what is still wrong."""
        model = self._model
        # Whoever sets the rates wants to see where they lead.
        may_move = model.rescale and model.eta0 == model.learning_rate == "auto"
        start = self._point(objective, self.rule.report(state))
        before, after, count = leave_stall(objective, start, model.tol or 0.0, _MOST_NEWTON_STEPS * may_move)
        if count:
            vars(state).update(vars(self.start(self.variables.from_model(after.coef, after.intercept))))
        if before.value - after.value <= max(_SHORT * before.value, _NOTABLE):
            return count, None
        advice = (
            "Look for far-out values, or raise alpha."
            if may_move
            else "Try the default eta0, learning_rate and rescale."
        )
        share = 1 - after.value / before.value
        return count, f"it stalled where the objective can still fall by {share:.0%} or more. {advice}"

    def _objective(self, y: Array, factors: Array) -> Objective:
        loss, epsilon = self._settings.loss, self._settings.epsilon
        return Objective(self._design, y, factors, loss, epsilon, self._penalty, self._unit)

    def _point(self, objective: Objective, weights: Array) -> Point:
        return objective.at(*self.variables.to_model(weights))
