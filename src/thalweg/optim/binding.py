"""An optimizer's parameters, state and settings, bound to launches.

Binding checks everything in full. Each later step reads it all afresh, and goes ahead only if
nothing that the launches rely on has changed.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from thalweg.kernels.gpu import TritonUnavailable
from thalweg.kernels.rows import ABSENT
from thalweg.optim import backends, clipping, sharding
from thalweg.optim.batches import ArrayBatch, Batch, KernelBatch
from thalweg.optim.gradients import Gradients
from thalweg.optim.held import Held
from thalweg.optim.members import Member
from thalweg.optim.overlap import WrittenMemory
from thalweg.optim.recipe import Recipe
from thalweg.optim.roster import OptimizerState, Roster, call_roll
from thalweg.optim.settings import Group, Settings
from thalweg.optim.sparse import SparseBatch


class Operands(NamedTuple):
    """What one step works on. Holding them keeps their memory alive while the kernels run."""

    held: list[Tensor]
    gradients: list[Any]
    addresses: list[int]


class Binding:
    def __init__(self, recipe: Recipe, settings: Settings, roster: Roster) -> None:
        self._settings = settings
        teams, written = _teams(roster)
        self.members = [member for team in teams for member in team]
        self._held = Held(recipe, self.members, roster.state)
        held = self._held.local(roster.tensors())
        self._gradients = Gradients(self.members, roster.idle, held, written)
        self._batches: list[Batch] = []
        first = 0
        for team in teams:
            self._batches.append(self._batch(recipe, team, first, held))
            first += len(team)
        self._launches = [batch.launch for batch in self._batches]
        rows = ([(member.position, member.param) for member in team] for team in teams)
        self._shards = sharding.Shards(zip(self._launches, rows, strict=True), first + len(roster.idle))

    def _batch(self, recipe: Recipe, team: list[Member], first: int, held: list[Tensor]) -> Batch:
        leader = team[0]
        batch: Batch
        if leader.sparse:
            batch = SparseBatch(leader, first, held, recipe.coasts_on, self._settings.options[leader.group])
        else:
            batch = (ArrayBatch if leader.backend == "arrays" else KernelBatch)(team, first, held)
        self._settings.connect(batch.launch, batch.groups)
        return batch

    @classmethod
    def build(
        cls,
        recipe: Recipe,
        groups: Sequence[Group],
        state: OptimizerState,
        required: Collection[str],
        previous: "Binding | None",
    ) -> tuple["Binding", Operands]:
        """Bind, and only when nothing more can fail, put new and converted state into `state`."""
        settings = Settings(recipe.rule, groups, required)
        earlier = {id(member.param) for member in previous.members} if previous else set()
        roster = call_roll(recipe, groups, settings, state, earlier)
        needs_norms = any(member.plan.totals for member in roster.members)
        sharding.refuse_partial_norms(
            (member.param for member in roster.members), settings.clips, needs_norms
        )
        news = list(roster.news(recipe, state))
        if any(tensor.is_cuda for *_, tensor in news) and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                "Take one step before capturing a CUDA graph, or each replay resets the state."
            )
        try:
            binding = cls(recipe, settings, roster)
        except TritonUnavailable as error:
            backends.give_up_on_triton(error.device, str(error))
            del roster, news
            return cls.build(recipe, groups, state, required, previous)
        operands = binding._collect(roster.tensors())
        assert operands is not None, "The gradients changed while they were being checked."
        for param, key, tensor in news:
            state.setdefault(param, {})[key] = tensor
        binding._held.remember(groups, state)
        return binding, operands

    def operands(self, groups: Sequence[Group], state: OptimizerState) -> Operands | None:
        """None if the optimizer must be bound anew."""
        held = self._held.unchanged(groups, state) if self._settings.refresh(groups) else None
        return None if held is None else self._collect(held)

    def _collect(self, held: list[Tensor]) -> Operands | None:
        found = self._gradients.collect(self._held.local(held))
        return None if found is None else Operands(held, *found)

    def run(self, operands: Operands, record: clipping.NormRecord) -> None:
        held, gradients, addresses = operands
        local = self._held.local(held)
        for batch in self._batches:
            batch.aim(local, gradients, addresses)
        self._held.mark_written(held, gradients, some_rest=ABSENT in addresses)
        clips, squared_norm = self._settings.clips, 0.0
        if clips:
            self._run_everywhere(0)
            squared_norm = clipping.squared_norm(self._launches)
            for launch in self._launches:
                launch.set_squared_norm(squared_norm)
        if self._shards:
            for index in range(clips, max(len(launch.plan.passes) for launch in self._launches)):
                self._run_everywhere(index)
        else:
            # Each launch finishes before the next begins, for the sake of tensors that share memory.
            for launch in self._launches:
                for index in range(clips, len(launch.plan.passes)):
                    launch.run(index)
        for batch in self._batches:
            batch.finish(local, squared_norm)
        if clips:
            record.add(squared_norm)

    def _run_everywhere(self, index: int) -> None:
        for launch in self._launches:
            if index < len(launch.plan.passes):
                launch.run(index)
        self._shards.combine(index)


def _teams(roster: Roster) -> tuple[list[list[Member]], WrittenMemory]:
    """The members of each launch, with sparse ones last, and the memory that they write."""
    owned = [
        (member, sharding.local(tensor))
        for member in roster.members
        for tensor in (member.param, *roster.state[member].values())
    ]
    written = WrittenMemory([tensor for _, tensor in owned])
    alone = {owned[place][0] for place in written.shared}
    teams: defaultdict[Hashable, list[Member]] = defaultdict(list)
    for member in sorted(roster.members, key=lambda member: member.sparse):
        shared = (member.plan, member.backend, sharding.local(member.param).device)
        teams[member if member.sparse or member in alone else shared].append(member)
    return list(teams.values()), written
