"""Step one parameter from a sparse gradient, at a cost that follows the rows that it touches."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from thalweg.kernels.arrays import ArrayLaunch
from thalweg.optim import tensors
from thalweg.optim.batches import Batch
from thalweg.optim.members import Member
from thalweg.plan.trace import AVERAGE
from thalweg.rules import WEIGHTS
from thalweg.rules.around import averaged


class SparseBatch(Batch):
    def __init__(
        self,
        member: Member,
        first: int,
        held: Sequence[Tensor],
        coasts_on: str | None,
        options: Mapping[str, Any],
    ) -> None:
        super().__init__([member], first, held)
        self._member = member
        self._options = options
        self._coasting_place = member.places.get(coasts_on or "")
        self._coasting: tuple[int, Tensor] | None = None
        self._in_use: Any = None
        self.launch: Any
        if member.backend == "numba":
            from thalweg.kernels.cpu import CpuLaunch
            from thalweg.kernels.sparse_rows import chunk_rows

            self._chunk_rows = chunk_rows
            nothing_yet = replace(self._rows, sizes=np.zeros(1, np.int64))
            self.launch = CpuLaunch(self._plan, nothing_yet, self._addresses(held))
        else:
            self.launch = ArrayLaunch(self._plan, self._rows, self._device)

    def aim(self, held: Sequence[Tensor], gradients: Sequence[Any], addresses: list[int]) -> None:
        gradient = gradients[self.among_all.start]
        if gradient.itemsize == 2:
            gradient = gradient.float()
        if self._coasting_place is not None:
            gradient = self._with_coasting_rows(gradient, held[self._coasting_place])
        if self._member.backend == "numba":
            self._aim_kernel(gradient)
        else:
            self.launch.tensors = [[gradient.coalesce(), *self._tensors(self._member, held)]]

    def finish(self, held: Sequence[Tensor], squared_norm: Any) -> None:
        places = self._member.places
        if self._coasting_place is not None:
            self._coasting = (held[self._coasting_place]._version, self._entries)
        if AVERAGE in places:
            average, weights = held[places[AVERAGE]], held[places[WEIGHTS]].detach()
            moved = averaged(average, weights, self._options["ema_decay"])
            proceed = torch.as_tensor(squared_norm < math.inf).to(average.device)
            torch.where(proceed, moved, average, out=average)
        self.launch.tensors = self._in_use = ()

    def _with_coasting_rows(self, gradient: Tensor, buffer: Tensor) -> Tensor:
        """The gradient, with explicit zeros in each row that momentum still moves."""
        version, entries = self._coasting or (-1, gradient._indices())
        if version != buffer._version or len(entries) != gradient.sparse_dim():
            entries = buffer.to_sparse(gradient.sparse_dim()).indices()
        values = gradient._values()
        zeros = values.new_zeros(entries.shape[1], *values.shape[1:])
        parts = torch.cat([entries, gradient._indices()], 1), torch.cat([zeros, values])
        joined = torch.sparse_coo_tensor(*parts, gradient.shape, check_invariants=True).coalesce()
        self._entries = joined.indices()
        return joined

    def _aim_kernel(self, gradient: Tensor) -> None:
        indices, values = gradient._indices(), gradient._values()
        for part in (indices, values):
            tensors.require_memory(part, f"the gradient of {self._member.label}")
        depth = indices.shape[0]
        leading = gradient.shape[:depth]
        entries = indices.numpy()
        flat = entries[0] if depth == 1 else np.ravel_multi_index(tuple(entries), leading).reshape(-1)
        rows = np.ascontiguousarray(values.numpy(force=True))
        rows = rows.reshape(len(flat), math.prod(gradient.shape[depth:])).view(rows.real.dtype)
        merged = np.empty_like(rows)
        slots = np.zeros(2 << len(flat).bit_length(), np.int64)
        chunks = np.empty((len(flat) + 1, 4), np.int64)
        chunks[0] = 0
        count = self._chunk_rows(np.ascontiguousarray(flat), rows, math.prod(leading), slots, chunks, merged)
        if count < 0:
            raise IndexError(f"The sparse gradient of {self._member.label} has an index out of range.")
        self._in_use = (rows, merged)
        self.launch.set_chunks(chunks[: max(count, 1)])
        self.launch.set_gradients([rows.ctypes.data])
