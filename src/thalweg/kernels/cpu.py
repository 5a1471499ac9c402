"""Run a plan on the CPU: one call for each pass over all tensors, given their addresses."""

import ctypes
from collections.abc import Sequence
from functools import cache
from typing import Any

import numba
import numpy as np

from thalweg.kernels import threads
from thalweg.kernels.intrinsics import NAMESPACE
from thalweg.kernels.rows import Integers, Rows
from thalweg.plan.numba_source import Context, print_pass
from thalweg.plan.passes import Plan

CHUNK = 8192
"""Elements. Sums are gathered chunk by chunk, so they do not depend on the number of threads."""

_ELEMENTS_FOR_A_THREAD = 16384
_CHUNK_OVERHEAD = 64


@cache
def _compile(source: str) -> tuple[Any, Any]:
    namespace = dict(NAMESPACE)
    exec(source, namespace)
    signature = numba.void(numba.types.CPointer(numba.int64))
    build = numba.cfunc(signature, error_model="numpy", fastmath={"contract"})
    return build(namespace["prepare"]) if "prepare" in namespace else None, build(namespace["sweep"])


class CpuLaunch:
    """`addresses` is [slot, row]. The caller answers for their being valid whenever a pass runs."""

    def __init__(self, plan: Plan, rows: Rows, addresses: Integers) -> None:
        self.plan = plan
        self.sums = np.zeros((len(rows), len(plan.totals)))
        self.options = np.zeros((rows.group_count, len(plan.options)))
        self._squared_norm = np.zeros(1)
        self._addresses = np.array(addresses, np.int64, order="C")
        self._context = np.zeros(len(Context), np.int64)
        self._context_address = self._context.ctypes.data
        self._tables: dict[Context, Any] = {}
        self._context[Context.ROW_COUNT] = len(rows)
        self._point(Context.ADDRESSES, self._addresses)
        self._point(Context.GROUPS, np.array(rows.groups, np.int64))
        self._point(Context.ORIGINS, np.array(rows.origins, np.int64))
        self._point(Context.OPTIONS, self.options)
        self._point(Context.COEFFICIENTS, np.zeros((len(rows), plan.coefficient_count)))
        self._point(Context.SUMS, self.sums)
        self._point(Context.SQUARED_NORM, self._squared_norm)

        row, first_chunks = rows.chunked(CHUNK)
        start = (np.arange(len(row)) - first_chunks[row]) * CHUNK
        self._first_chunks = first_chunks[:-1]
        self.set_chunks(np.stack([row, start, start, np.minimum(rows.sizes[row] - start, CHUNK)], axis=1))

        self._kernels = [_compile(print_pass(plan, index)) for index in range(len(plan.passes))]
        self._calls = [
            (prepare and _as_call(prepare), _as_call(sweep), sweep.address, plan.totals_of(index))
            for index, (prepare, sweep) in enumerate(self._kernels)
        ]

    @property
    def elements(self) -> int:
        """How many a pass visits."""
        return int(self._tables[Context.CHUNKS][:, 3].sum())

    def set_gradients(self, addresses: Sequence[int] | Integers) -> None:
        self._addresses[0] = addresses

    def set_chunks(self, chunks: Integers) -> None:
        """Choose what to sweep: [chunk, (row, start, start in the gradient, length)], in order of row."""
        self._point(Context.CHUNKS, chunks)
        if self.plan.totals:
            self._point(Context.PARTIALS, np.zeros((len(chunks), len(self.plan.totals))))
        self._work = (chunks[:, 3] + _CHUNK_OVERHEAD).cumsum()
        self._useful_threads = max(int(self._work[-1]) // _ELEMENTS_FOR_A_THREAD, 1)
        self._threads = 0

    def set_option(self, group: int, column: int, value: Any) -> None:
        self.options[group, column] = float(value)

    def set_squared_norm(self, value: Any) -> None:
        self._squared_norm[0] = float(value)

    def run(self, index: int) -> None:
        prepare, sweep, sweep_address, totals = self._calls[index]
        team = threads.team() if self._useful_threads > 1 else None
        count = 1 if team is None else min(team.size(), self._useful_threads)
        if count != self._threads:
            self._share(count, team)
        if prepare:
            prepare(self._context_address)
        if team is None or count == 1:
            sweep(self._context_address)
        else:
            # Always the whole team: libgomp ends and restarts threads when its size changes.
            team.launch(sweep_address, self._context_address, team.size(), 0)
        if totals.stop > totals.start:
            partials = self._tables[Context.PARTIALS]
            np.add.reduceat(partials[:, totals], self._first_chunks, out=self.sums[:, totals])

    def _share(self, count: int, team: threads.Team | None) -> None:
        """Give each thread a contiguous range of chunks, of about equal work."""
        ends = [int(self._work[-1]) * share // count for share in range(count + 1)]
        self._point(Context.SHARES, self._work.searchsorted(ends, side="right").astype(np.int64, copy=False))
        self._context[Context.SHARE_COUNT] = self._threads = count
        self._context[Context.THREAD_NUMBER] = team.thread_number if team and count > 1 else 0
        self._context[Context.THREAD_COUNT] = team.thread_count if team else 0

    def _point(self, entry: Context, table: Any) -> None:
        self._tables[entry] = table
        self._context[entry] = table.ctypes.data


def _as_call(kernel: Any) -> Any:
    return ctypes.CFUNCTYPE(None, ctypes.c_void_p)(kernel.address)
