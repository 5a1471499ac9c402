"""Gather the weights and state afresh for each step, and vouch that the launches' addresses still hold."""

from collections.abc import Sequence
from itertools import chain, compress, repeat
from operator import getitem, is_not, itemgetter

import torch
from torch import Tensor

from thalweg.optim import sharding, tensors
from thalweg.optim.members import Member
from thalweg.optim.roster import OptimizerState
from thalweg.optim.settings import Group
from thalweg.optim.state import FittedState
from thalweg.rules import WEIGHTS

_params_of = itemgetter("params")


class Held:
    """The tensors that a step writes, as one list: weights, buffers, saved scalars, then unsaved ones."""

    def __init__(self, members: list[Member], state: dict[Member, FittedState]) -> None:
        self._weights = [member.param for member in members]
        self._sharded = any(map(sharding.is_sharded, self._weights))
        slots = [(member, slot) for member in members for slot in state[member].tensors]
        scalars = [(member, slot) for member, slot in slots if slot in member.plan.passes[-1].scalars]
        buffers = [(member, slot) for member, slot in slots if slot not in member.plan.passes[-1].scalars]
        unsaved = [(member, slot) for member, slot in scalars if slot not in state[member].keys]
        self._saved = [(member, slot) for member, slot in buffers + scalars if slot in state[member].keys]
        self._keys = [state[member].keys[slot] for member, slot in self._saved]
        self._unsaved = [state[member].tensors[slot] for member, slot in unsaved]
        self._scalar_count = len(scalars)
        weights = [(member, WEIGHTS) for member in members]
        rows, self._owners = {member: row for row, member in enumerate(members)}, []
        for place, (member, slot) in enumerate(weights + self._saved + unsaved):
            member.places[slot] = place
            self._owners.append(rows[member])

    def remember(self, groups: Sequence[Group], state: OptimizerState) -> None:
        """Take the optimizer as it is now for the one that the launches fit."""
        self._group_sizes = list(map(len, map(_params_of, groups)))
        self._params_and_owners = [*chain.from_iterable(map(_params_of, groups)), *state]
        self._owner_count = len(state)
        entry_of = {id(owner): number for number, owner in enumerate(state)}
        # The two extra indices make the result a tuple however few entries there are.
        numbers = [entry_of[id(member.param)] for member, _ in self._saved]
        self._pick_entries = itemgetter(*numbers, 0, 0) if numbers else tuple
        held = self.local(self._read(state))
        self._snapshot = (
            tensors.FixedSnapshot(held, self._scalar_count) if tensors.can_vouch_for(held) else None
        )

    def _read(self, state: OptimizerState) -> list[Tensor]:
        # Entries are found by their order, because hashing a tensor calls into Python.
        entries = self._pick_entries(list(state.values()))
        return [*self._weights, *map(getitem, entries, self._keys), *self._unsaved]

    def local(self, held: list[Tensor]) -> list[Tensor]:
        return list(map(sharding.local, held)) if self._sharded else held

    def unchanged(self, groups: Sequence[Group], state: OptimizerState) -> list[Tensor] | None:
        """The tensors, if they are just as remembered."""
        lists = list(map(_params_of, groups))
        if (
            self._snapshot is None
            or list(map(len, lists)) != self._group_sizes
            or len(state) != self._owner_count
            or any(map(is_not, chain(*lists, state), self._params_and_owners))
        ):
            return None
        try:
            held = self._read(state)
        except KeyError:
            return None
        return held if self._snapshot.matches(self.local(held)) else None

    def mark_written(self, held: list[Tensor], gradients: Sequence[Tensor | None], some_rest: bool) -> None:
        """Bump the version counters, or autograd would silently use weights that have changed."""
        if some_rest:
            held = list(compress(held, map(is_not, map(gradients.__getitem__, self._owners), repeat(None))))
        else:
            held = held[: len(held) - self._scalar_count]
        torch._C._increment_version([*held, *self.local(held)] if self._sharded else held)
