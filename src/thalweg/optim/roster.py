"""Go through all groups: who takes part in the step, and with which state."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from thalweg.optim.members import Member, OutsideThePlan, Seat, enlist
from thalweg.optim.recipe import Recipe
from thalweg.optim.settings import Group, Settings
from thalweg.rules import WEIGHTS

OptimizerState: TypeAlias = MutableMapping[Any, dict[str, Any]]
Enlisted: TypeAlias = tuple[Member, dict[str, Tensor]]


@dataclass
class Roster:
    members: list[Member]
    idle: list[Tensor]
    """The parameters that have no gradient and no place in a launch."""
    state: dict[Member, dict[str, Tensor]]
    """The tensor for each slot, which may not be in the optimizer's state yet."""

    def news(self, recipe: Recipe, state: OptimizerState) -> Iterator[tuple[Tensor, str, Tensor]]:
        """The parameter, key and tensor of each state that was made or converted."""
        for member in self.members:
            for key, tensor in _news(recipe, member, self.state[member], state.get(member.param, {})).items():
                yield member.param, key, tensor

    def tensors(self) -> list[Tensor]:
        """All weights and state, in the order of the members' places."""
        placed = {
            member.places[slot]: tensor
            for member in self.members
            for slot, tensor in ((WEIGHTS, member.param), *self.state[member].items())
        }
        return [placed[place] for place in range(len(placed))]


@torch.inference_mode(False)
@torch.no_grad()
def call_roll(
    recipe: Recipe,
    groups: Sequence[Group],
    settings: Settings,
    state: OptimizerState,
    earlier: Collection[int],
) -> Roster:
    """Check everything and change nothing.

    `earlier` has the `id` of each former member's parameter. Those keep their places while they
    have no gradient, so that experts and dropped layers do not cause a rebuild on each step.
    """
    roster = Roster([], [], {})
    # A parameter that is listed twice must find the state that its first listing made.
    pending: defaultdict[int, dict[str, Tensor]] = defaultdict(dict)
    for position, (index, number, param) in enumerate(
        (index, number, param)
        for index, group in enumerate(groups)
        for number, param in enumerate(group["params"])
    ):
        seat = Seat(position, index, number, groups[index], settings.options[index], settings.traces[index])
        entry = {**state.get(param, {}), **pending[id(param)]}
        enlist_with = partial(enlist, recipe, seat, entry, param)
        enlisted = None
        if param.grad is not None:
            enlisted = enlist_with(param.grad)
        elif id(param) in earlier:
            enlisted = _resting(recipe, param, entry, enlist_with)
        if enlisted is None:
            roster.idle.append(param)
            continue
        member, roster.state[member] = enlisted
        roster.members.append(member)
        pending[id(param)].update(_news(recipe, *enlisted, entry))
    return roster


def _resting(
    recipe: Recipe, param: Tensor, entry: Mapping[str, Any], enlist_with: Callable[[Tensor], Enlisted]
) -> Enlisted | None:
    """A member for a parameter with no gradient, if that takes no change to it and raises no error."""
    try:
        member, held = enlist_with(param)
    except (OutsideThePlan, RuntimeError):
        return None
    return (member, held) if member.may_rest and not _news(recipe, member, held, entry) else None


def _news(
    recipe: Recipe, member: Member, held: Mapping[str, Tensor], entry: Mapping[str, Any]
) -> dict[str, Tensor]:
    saved = {recipe.key(slot): tensor for slot, tensor in held.items() if slot not in member.unsaved}
    return {key: tensor for key, tensor in saved.items() if entry.get(key) is not tensor}
