"""Find tensors that share memory. One launch updates its tensors in no fixed order, so they must not."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from thalweg.kernels.rows import Integers
from thalweg.optim import tensors


class WrittenMemory:
    """The address ranges that a step writes. Devices share one address space."""

    def __init__(self, written: Sequence[Tensor]) -> None:
        places = [
            place for place, tensor in enumerate(written) if tensors.is_plain(tensor) and tensor.numel()
        ]
        starts = np.array([tensors.address(written[place]) for place in places], np.int64)
        ends = starts + np.array([tensors.span(written[place]) for place in places], np.int64)
        order = np.argsort(starts)
        starts, ends = starts[order], ends[order]
        self._reach = np.maximum.accumulate(ends)
        self._starts = np.append(starts, np.iinfo(np.int64).max)

        shared = ends > self._starts[1:]
        shared[1:] |= starts[1:] < self._reach[:-1]
        self.shared = {places[index] for index in order[shared]}
        """Where the tensors that overlap another stand in `written`."""

    def touched_by(self, starts: Sequence[int], lengths: Integers) -> Integers:
        """The indices of the ranges that overlap what is written."""
        begin = np.array(starts, np.int64)
        next_written = self._starts[self._reach.searchsorted(begin, side="right")]
        return (next_written < begin + lengths).nonzero()[0]
