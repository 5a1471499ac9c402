"""Turn a sparse gradient into a table of chunks, so that the dense kernel sweeps only its rows."""

from typing import Any

import numba
import numpy as np

from thalweg.kernels.rows import Integers


@numba.njit(nogil=True)  # type: ignore[untyped-decorator]
def chunk_rows(
    indices: Integers, values: Any, limit: int, slots: Integers, chunks: Integers, merged: Any
) -> int:
    """Fill `chunks` with one line for each distinct index, and return how many; -1 for an index out of range.

    A row that occurs once is read where it lies. Only repeated rows are summed, into `merged`,
    which is shaped like `values`. `slots` is a zeroed hash table whose size is a power of two.
    """
    width = values.shape[1]
    to_merged = (np.int64(merged.ctypes.data) - np.int64(values.ctypes.data)) // values.itemsize
    mask = len(slots) - 1
    distinct = repeated = 0
    for entry in range(len(indices)):
        index = indices[entry]
        if not 0 <= index < limit:
            return -1
        slot = (index * 0x9E3779B1 >> 15) & mask
        while slots[slot] != 0 and chunks[slots[slot] - 1, 1] != index * width:
            slot = (slot + 1) & mask
        if slots[slot] == 0:
            chunks[distinct, 0], chunks[distinct, 1] = 0, index * width
            chunks[distinct, 2], chunks[distinct, 3] = entry * width, width
            distinct += 1
            slots[slot] = distinct
            continue
        chunk = slots[slot] - 1
        if 0 <= chunks[chunk, 2] < values.size:
            so_far, into = values[chunks[chunk, 2] // width], merged[repeated]
            chunks[chunk, 2] = to_merged + repeated * width
            repeated += 1
            for column in range(width):
                into[column] = so_far[column]
        into, row = merged[(chunks[chunk, 2] - to_merged) // width], values[entry]
        for column in range(width):
            into[column] += row[column]
    return distinct
