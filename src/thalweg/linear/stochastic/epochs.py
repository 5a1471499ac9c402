"""One pass over the rows. These are templates: `printed` compiles a copy for each rule, with its `step`."""

from typing import Any, NamedTuple

import numpy as np

from thalweg.linear.arrays import Array, inlined
from thalweg.linear.stochastic.losses import evaluate
from thalweg.linear.stochastic.order import prefetch

step: Any = None

# What is known of each column, in this order.
CENTRE, INVERSE_SCALE, L2, L1 = range(4)
_AHEAD = 6
# The penalty changes slowly, so it is measured once in this many dense rows.
_PENALTY_ROWS = 8


class Settings(NamedTuple):
    loss: int
    epsilon: float
    spread: float
    centre: float
    """A row's prediction is `centre + spread * score`."""
    gain: float
    """From the loss's derivative by the prediction to the rescaled objective's by the score."""
    restraint: float
    """Times the rate and a row's squared length: the share of its error that its step would remove."""
    batch_size: int
    fit_intercept: bool
    steps_everywhere: bool
    rate_place: int


@inlined
def _pull(
    settings: Settings, score: Any, y: float, share: float, squared_length: float, rate: float
) -> tuple[float, float]:
    """A row's rescaled loss and its factor in the gradient. A far-out row is held back from overshooting."""
    value, slope = evaluate(settings.loss, settings.centre + settings.spread * score, y, settings.epsilon)
    overshoot = settings.restraint * rate * share * squared_length
    pull = settings.gain * (share if overshoot <= 1 else share / overshoot)
    return value * (settings.gain / settings.spread), slope * pull


@inlined
def _penalty(w: float, l2: float, l1: float) -> float:
    return l2 / 2 * w * w + l1 * abs(w)


@inlined
def _penalty_slope(w: float, l2: float, l1: float) -> float:
    return l2 * w + (l1 if w > 0 else 0.0) - (l1 if w < 0 else 0.0)


def dense_epoch(
    X: Array,
    columns: Array,
    y: Array,
    factors: Array,
    order: Array,
    rates: Array,
    settings: Settings,
    weights: Array,
    buffers: Array,
    scalars: Array,
    options: Array,
) -> float:
    """`columns` is [fact, column]. Returns the sum of the rows' objectives, each taken before its step."""
    features, total, penalty = X.shape[1], 0.0, 0.0
    row, gradient = np.empty(features), np.empty(features + 1)
    for batch in range(len(rates)):
        first = batch * settings.batch_size
        stop = min(first + settings.batch_size, len(order))
        each, gradient[features] = 1 / (stop - first), 0.0
        if first % _PENALTY_ROWS < settings.batch_size:
            penalty = 0.0
            for j in range(features):
                penalty += _penalty(weights[j], columns[L2, j], columns[L1, j])
        total += (stop - first) * penalty
        for place in range(first, stop):
            coming = order[min(place + _AHEAD, len(order) - 1)]
            prefetch(X, coming * features, features)
            prefetch(y, coming, 1)
            prefetch(factors, coming, 1)
            i = np.uintp(order[place])
            score, squared_length = weights[features], 1.0
            for j in range(features):
                x = (X[i, j] - columns[CENTRE, j]) * columns[INVERSE_SCALE, j]
                row[j] = x
                score += x * weights[j]
                squared_length += x * x
            value, pull = _pull(settings, score, y[i], factors[i] * each, squared_length, rates[batch])
            total += factors[i] * value
            gradient[features] += pull
            if place == first:
                for j in range(features):
                    gradient[j] = pull * row[j] + _penalty_slope(weights[j], columns[L2, j], columns[L1, j])
            else:
                for j in range(features):
                    gradient[j] += pull * row[j]
        options[settings.rate_place] = rates[batch]
        step(gradient, None, features + settings.fit_intercept, weights, buffers, scalars, options)
    return total


@inlined
def _read_row(
    values: Array,
    indices: Array,
    start: int,
    length: int,
    columns: Array,
    weights: Array,
    row: Array,
    touched: Array,
) -> tuple[float, float, float]:
    """Note each entry's rescaled value, penalty slope and column. Sum the score, length² and penalty."""
    score, squared_length, penalty = weights[len(columns)], 1.0, 0.0
    for k in range(length):
        e = np.uintp(start + k)
        j = np.uintp(indices[e])
        x, w = (values[e] - columns[j, CENTRE]) * columns[j, INVERSE_SCALE], weights[j]
        row[0, k], row[1, k], touched[k] = x, _penalty_slope(w, columns[j, L2], columns[j, L1]), j
        score += x * w
        squared_length += x * x
        penalty += _penalty(w, columns[j, L2], columns[j, L1])
    return score, squared_length, penalty


@inlined
def _merge_row(
    row: Array,
    touched: Array,
    length: int,
    pull: float,
    share: float,
    places: Array,
    positions: Array,
    gradient: Array,
    count: int,
) -> int:
    """Add a row to the batch's gradient, in which each column has one place. Gives the number of places."""
    for k in range(length):
        j = touched[k]
        if places[j] < 0:
            places[j], positions[count], gradient[count] = count, j, 0.0
            count += 1
        gradient[np.uintp(places[j])] += pull * row[0, k] + share * row[1, k]
    return count


def sparse_epoch(
    X: tuple[Array, Array, Array],
    columns: Array,
    y: Array,
    factors: Array,
    order: Array,
    rates: Array,
    settings: Settings,
    weights: Array,
    buffers: Array,
    scalars: Array,
    options: Array,
) -> float:
    """`columns` is [column, fact]. Only the columns that a batch stores are stepped.

    A column's penalty comes with each of its entries, divided by how common those are.
    """
    values, indices, starts = X
    features, total = len(columns), 0.0
    gradient, positions = np.empty(features + 1), np.empty(features + 1, np.uintp)
    merges = settings.batch_size > 1 or settings.steps_everywhere
    row, touched = np.empty((2, features)), np.empty(features, np.uintp) if merges else positions
    places = np.empty(features if merges else 0, np.intp)
    for column in range(len(places)):
        places[column] = -1
    for batch in range(len(rates)):
        first = batch * settings.batch_size
        stop = min(first + settings.batch_size, len(order))
        each, count, intercept_pull = 1 / (stop - first), 0, 0.0
        if settings.steps_everywhere:
            for column in range(features):
                places[column], positions[column], gradient[column] = column, column, 0.0
            count = features
        for place in range(first, stop):
            prefetch(starts, order[min(place + 2 * _AHEAD, len(order) - 1)], 1)
            coming = np.uintp(order[min(place + _AHEAD, len(order) - 1)])
            # A fixed length keeps the branches predictable; the processor follows a longer row by itself.
            for ahead in range(0, 32, 8):
                prefetch(values, starts[coming] + ahead, 0)
            for ahead in range(0, 48, 16):
                prefetch(indices, starts[coming] + ahead, 0)
            prefetch(y, coming, 0)
            prefetch(factors, coming, 0)
            i = order[place]
            share, length = factors[i] * each, int(starts[i + 1] - starts[i])
            score, squared_length, penalty = _read_row(
                values, indices, starts[i], length, columns, weights, row, touched
            )
            value, pull = _pull(settings, score, y[i], share, squared_length, rates[batch])
            total += factors[i] * (value + penalty)
            intercept_pull += pull
            if merges:
                count = _merge_row(row, touched, length, pull, share, places, positions, gradient, count)
            else:
                count = length
                for k in range(length):
                    gradient[k] = pull * row[0, k] + share * row[1, k]
        if merges:
            for k in range(count):
                places[positions[k]] = -1
        gradient[count], positions[count] = intercept_pull, features
        options[settings.rate_place] = rates[batch]
        step(gradient, positions, count + settings.fit_intercept, weights, buffers, scalars, options)
    return total
