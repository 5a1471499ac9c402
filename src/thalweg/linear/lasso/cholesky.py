"""An upper Cholesky factor that gains and loses one variable at a time, in O(size²) each."""

import math

import numpy as np

from thalweg.linear.arrays import Array, add_row, dot_row, inlined


@inlined
def _forward(factor: Array, size: int, vector: Array) -> None:
    for i in range(size):
        vector[i] /= factor[i, i]
        add_row(-vector[i], factor, i, vector, i + 1, size)


@inlined
def solve(factor: Array, size: int, vector: Array) -> None:
    """Overwrite `vector` with the solution of `factor.T @ factor @ x = vector`."""
    _forward(factor, size, vector)
    for i in range(size - 1, -1, -1):
        vector[i] = (vector[i] - dot_row(factor, i, vector, i + 1, size)) / factor[i, i]


@inlined
def append(factor: Array, size: int, products: Array, diagonal: float, least: float) -> None:
    """Add a variable, given its products with the others. One that depends on them gets the pivot `least`."""
    _forward(factor, size, products)
    for i in range(size):
        factor[i, size] = products[i]
        diagonal -= products[i] * products[i]
    factor[size, size] = math.sqrt(max(diagonal + least, least))


@inlined
def remove(factor: Array, size: int, place: int, spare: Array) -> None:
    """Take out the variable at `place`, and rotate its row into those below."""
    one, last = np.uintp(1), np.uintp(size - 1)
    for i in range(place + 1):
        for j in range(np.uintp(place), last):
            spare[j] = factor[i, j + one]
        for j in range(np.uintp(place), last):
            factor[i, j] = spare[j]
    for i in range(place, size - 1):
        length = math.sqrt(factor[i + 1, i + 1] ** 2 + spare[i] ** 2)
        cosine, sine = factor[i + 1, i + 1] / length, spare[i] / length
        upper, lower = factor[i], factor[i + 1]
        for j in range(np.uintp(i), last):
            below, carried = lower[j + one], spare[j]
            upper[j] = cosine * below + sine * carried
            spare[j] = cosine * carried - sine * below
