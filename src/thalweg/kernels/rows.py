"""What every back end is told about the tensors of one launch. Each tensor is a row."""

from dataclasses import dataclass
from typing import Any, Final, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from thalweg.plan.passes import Plan

Integers: TypeAlias = NDArray[np.int64]

ABSENT: Final = -1
"""The address of a missing gradient, whose row is left alone. Zero would not do: empty tensors are there."""


@dataclass(frozen=True)
class Rows:
    sizes: Integers
    """The number of real elements."""
    groups: Integers
    """The line of the table of options that the row reads."""
    origins: Integers
    """The position of the first element: not 0 for a shard of a larger tensor."""

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def group_count(self) -> int:
        return int(self.groups.max()) + 1

    def chunked(self, length: int) -> tuple[Integers, Integers]:
        """Cut the rows into chunks, at least one each. Gives each chunk's row, and each row's first chunk.

        The second array ends with the number of chunks.
        """
        counts = np.maximum(-(-self.sizes // length), 1)
        return np.repeat(np.arange(len(self)), counts), np.concatenate([[0], np.cumsum(counts)])


class Launch(Protocol):
    """A plan bound to its rows."""

    plan: Plan

    sums: Any
    """float64 [row, total], as an array or a tensor. It may be changed between passes."""

    def set_option(self, group: int, column: int, value: Any) -> None:
        """Set one number, given as a float or a tensor, in the table of options."""

    def set_squared_norm(self, value: Any) -> None:
        """Give a clipping plan the squared norm of all gradients, after its first pass."""

    def run(self, index: int) -> None:
        """Run one pass."""
