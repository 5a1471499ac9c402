"""A batch is the members that share one launch. It points the launch at each step's gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from thalweg.kernels.arrays import ArrayLaunch
from thalweg.kernels.gpu import GpuLaunch
from thalweg.kernels.rows import ABSENT, Integers, Launch, Rows
from thalweg.optim import sharding, tensors
from thalweg.optim.members import Member
from thalweg.rules import WEIGHTS


class Batch:
    launch: Launch

    def __init__(self, members: list[Member], first: int, held: Sequence[Tensor]) -> None:
        """`first` is where the members begin among all; `held` has every member's weights and state."""
        self.members = members
        self.among_all = slice(first, first + len(members))
        self.groups = sorted({member.group for member in members})
        self._plan = members[0].plan
        weights = [held[member.places[WEIGHTS]] for member in members]
        self._device = weights[0].device
        line = {group: number for number, group in enumerate(self.groups)}
        self._rows = Rows(
            sizes=np.array([each.numel() * (1 + each.is_complex()) for each in weights]),
            groups=np.array([line[member.group] for member in members]),
            origins=np.array([sharding.origin(member.param) for member in members]),
        )

    def aim(self, held: Sequence[Tensor], gradients: Sequence[Any], addresses: list[int]) -> None:
        raise NotImplementedError

    def finish(self, held: Sequence[Tensor], squared_norm: Any) -> None:
        """Called after the last pass."""

    def _tensors(self, member: Member, held: Sequence[Tensor]) -> list[Tensor]:
        """The member's weights and state, in the order of the plan's slots."""
        return [held[member.places[slot]] for slot in self._plan.slots[1:]]

    def _addresses(self, held: Sequence[Tensor]) -> Integers:
        rows = [[ABSENT, *map(tensors.address, self._tensors(member, held))] for member in self.members]
        return np.array(rows, np.int64).T


class KernelBatch(Batch):
    def __init__(self, members: list[Member], first: int, held: Sequence[Tensor]) -> None:
        super().__init__(members, first, held)
        launch: Any
        if members[0].backend == "numba":
            # Numba is slow to import, and a model on a GPU does not need it.
            from thalweg.kernels.cpu import CpuLaunch

            launch = CpuLaunch(self._plan, self._rows, self._addresses(held))
        else:
            launch = GpuLaunch(self._plan, self._rows, self._addresses(held), self._device)
        self.launch = launch
        self._set_gradients = launch.set_gradients

    def aim(self, held: Sequence[Tensor], gradients: Sequence[Any], addresses: list[int]) -> None:
        self._set_gradients(addresses[self.among_all])


class ArrayBatch(Batch):
    launch: ArrayLaunch

    def __init__(self, members: list[Member], first: int, held: Sequence[Tensor]) -> None:
        super().__init__(members, first, held)
        self.launch = ArrayLaunch(self._plan, self._rows, self._device)

    def aim(self, held: Sequence[Tensor], gradients: Sequence[Any], addresses: list[int]) -> None:
        pairs = zip(self.members, gradients[self.among_all], strict=True)
        self.launch.tensors = [[gradient, *self._tensors(member, held)] for member, gradient in pairs]

    def finish(self, held: Sequence[Tensor], squared_norm: Any) -> None:
        self.launch.tensors = ()
