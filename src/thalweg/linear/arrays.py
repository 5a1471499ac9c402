"""Array types, and the two vector operations that the compiled loops are made of."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Matrix: TypeAlias = Any
"""A NumPy array or a SciPy sparse matrix."""

EPSILON = float(np.finfo(np.float64).eps)

F = TypeVar("F", bound=Callable[..., Any])


def inlined(function: F) -> F:
    """For the small parts of a compiled loop. They allocate nothing, so they need count no references."""
    options = {
        "_nrt": False,
        "forceinline": True,
        "error_model": "numpy",
        "fastmath": {"reassoc", "contract"},
    }
    return cast(F, register_jitable(**options)(function))


# Unsigned indices spare Numba its test for negative ones, which would stop vectorisation.
@inlined
def dot_row(matrix: Array, row: int, vector: Array, start: int, stop: int) -> float:
    """`matrix[row, start:stop] @ vector[start:stop]`."""
    total = 0.0
    for i in range(np.uintp(start), np.uintp(stop)):
        total += matrix[np.uintp(row), i] * vector[i]
    return total


@inlined
def add_row(factor: float, matrix: Array, row: int, vector: Array, start: int, stop: int) -> None:
    """`vector[start:stop] += factor * matrix[row, start:stop]`."""
    for i in range(np.uintp(start), np.uintp(stop)):
        vector[i] += factor * matrix[np.uintp(row), i]


@inlined
def entries(starts: Array, line: int) -> range:
    """Where one row or column of a compressed sparse matrix lies among its stored entries."""
    return range(np.uintp(starts[np.uintp(line)]), np.uintp(starts[np.uintp(line + 1)]))


def enlarged(array: Array, shape: tuple[int, ...], used: tuple[int, ...]) -> Array:
    """`array` if it has room for `shape`, or else a roomier one with the same `used` corner."""
    if all(need <= has for need, has in zip(shape, array.shape, strict=True)):
        return array
    roomy = [has if need <= has else need + need // 2 for need, has in zip(shape, array.shape, strict=True)]
    larger = np.empty(roomy, array.dtype)
    corner = tuple(map(slice, used))
    larger[corner] = array[corner]
    return larger
