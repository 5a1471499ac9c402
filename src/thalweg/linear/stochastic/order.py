"""Visiting rows in random order without waiting for memory."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from thalweg.linear.arrays import Array, inlined
from thalweg.solvers.compiled import compiled

_CACHE_LINE = 64
# The processor follows a longer run by itself.
_MOST_BYTES = 1024


def _hint(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        read_data_into_all_levels = [cgutils.int32_t(flag) for flag in (0, 3, 1)]
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.inttoptr(args[0], cgutils.voidptr_t), *read_data_into_all_levels])
        return context.get_dummy_value()

    return numba.void(numba.intp), emit


_prefetch_line = intrinsic(_hint)


@inlined
def prefetch(array: Array, start: Any, count: int) -> None:
    """Start loading `count` elements of a contiguous array."""
    first = np.intp(array.ctypes.data) + np.intp(start) * array.itemsize
    _prefetch_line(first)
    last = first + min(count * array.itemsize, _MOST_BYTES)
    line = (first | (_CACHE_LINE - 1)) + 1
    while line < last:
        _prefetch_line(line)
        line += _CACHE_LINE


@compiled
def shuffle(order: Array, seed: int) -> None:
    """Fisher and Yates's shuffle on SplitMix64. Seeding and running NumPy's would rival a sparse epoch."""
    state = np.uint64(seed)
    for i in range(len(order) - 1, 0, -1):
        state += np.uint64(0x9E3779B97F4A7C15)
        bits = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        other = np.uintp(np.int64(bits >> np.uint64(12)) * 2.0**-52 * (i + 1))
        order[i], order[other] = order[other], order[i]
