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
from thalweg.optim.members import Member, OutsideThePlan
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
        self._held = Held(self.members, roster.state)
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

    def adopt(self, roster: Roster, groups: Sequence[Group], state: OptimizerState) -> Operands:
        """The first step's operands. Only once nothing more can fail does new state go into `state`."""
        operands = self._collect(roster.tensors())
        assert operands is not None, "The gradients changed while they were being checked."
        for member, fitted in roster.state.items():
            if fitted.keys:
                fitted.write_to(state.setdefault(member.param, {}))
        self._held.remember(groups, state)
        return operands

    def operands(self, groups: Sequence[Group], state: OptimizerState) -> Operands | None:
        """None if the optimizer must be bound anew."""
        held = self._held.unchanged(groups, state) if self._settings.refresh(groups) else None
        return None if held is None else self._collect(held)

    def _collect(self, held: list[Tensor]) -> Operands | None:
        found = self._gradients.collect(self._held.local(held))
        return None if found is None else Operands(held, *found)

    def measure(self, operands: Operands) -> Any:
        """Aim the launches, and change nothing yet. Gives the squared gradient norm, if clipping."""
        held, gradients, addresses = operands
        local = self._held.local(held)
        for batch in self._batches:
            batch.aim(local, gradients, addresses)
        if not self._settings.clips:
            return None
        self._run_everywhere(0)
        return clipping.squared_norm(self._launches)

    def update(self, operands: Operands, squared_norm: Any) -> None:
        """Take the step that `measure` has prepared."""
        held, gradients, addresses = operands
        self._held.mark_written(held, gradients, some_rest=ABSENT in addresses)
        first = int(self._settings.clips)
        if first:
            for launch in self._launches:
                launch.set_squared_norm(squared_norm)
        if self._shards:
            for index in range(first, max(len(launch.plan.passes) for launch in self._launches)):
                self._run_everywhere(index)
        else:
            # Each launch finishes before the next begins, for the sake of tensors that share memory.
            for launch in self._launches:
                for index in range(first, len(launch.plan.passes)):
                    launch.run(index)
        for batch in self._batches:
            batch.finish(self._held.local(held), squared_norm if first else 0.0)

    def _run_everywhere(self, index: int) -> None:
        for launch in self._launches:
            if index < len(launch.plan.passes):
                launch.run(index)
        self._shards.combine(index)


class Binder:
    """Keeps a binding for as long as it holds."""

    def __init__(self) -> None:
        self.binding: Binding | None = None
        self.sparse_params: set[Tensor] = set()
        """Those whose latest gradient was sparse."""

    def bind(
        self, recipe: Recipe, groups: Sequence[Group], state: OptimizerState, defaults: Collection[str] = ()
    ) -> tuple[Binding, Operands]:
        """Every group must have those of the rule's options that `defaults` names."""
        previous = self.binding
        operands = None if previous is None else previous.operands(groups, state)
        if previous is not None and operands is not None:
            return previous, operands
        self.binding = None
        if any(group.get("differentiable") for group in groups):
            raise OutsideThePlan("differentiable=True needs torch's own step.")
        settings = Settings(recipe.rule, groups, [name for name in defaults if name in recipe.rule.defaults])
        earlier = {id(member.param) for member in previous.members} if previous else set()
        roster = call_roll(recipe, groups, settings, state, earlier)
        params = [member.param for member in roster.state]
        sharding.refuse_partial_norms(params, settings.clips, any(each.plan.totals for each in roster.state))
        is_capturing = any(param.is_cuda for param in params) and torch.cuda.is_current_stream_capturing()
        if is_capturing and any(
            new.differs_from(state.get(each.param, {})) for each, new in roster.state.items()
        ):
            raise RuntimeError(
                "Take one step before capturing a CUDA graph, or each replay resets the state."
            )
        try:
            binding = Binding(recipe, settings, roster)
        except TritonUnavailable as error:
            backends.give_up_on_triton(error.device, str(error))
            del roster
            return self.bind(recipe, groups, state, defaults)
        operands = binding.adopt(roster, groups, state)
        self.binding = binding
        self.sparse_params &= {param for param in (*params, *roster.idle) if param.grad is None}
        self.sparse_params.update(member.param for member in binding.members if member.sparse)
        return binding, operands


def _teams(roster: Roster) -> tuple[list[list[Member]], WrittenMemory]:
    """The members of each launch, with sparse ones last, and the memory that they write."""
    owned = [
        (member, sharding.local(tensor))
        for member, fitted in roster.state.items()
        for tensor in (member.param, *fitted.tensors.values())
    ]
    written = WrittenMemory([tensor for _, tensor in owned])
    alone = {owned[place][0] for place in written.shared}
    teams: defaultdict[Hashable, list[Member]] = defaultdict(list)
    for member in sorted(roster.state, key=lambda member: member.sparse):
        shared = (member.plan, member.backend, sharding.local(member.param).device)
        teams[member if member.sparse or member in alone else shared].append(member)
    return list(teams.values()), written
