"""Go through all groups: who takes part in the step, and with which state."""

from collections.abc import Collection, Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import Tensor

from thalweg.optim.members import Member, OutsideThePlan, Seat, enlist
from thalweg.optim.recipe import Recipe
from thalweg.optim.settings import Group, Settings
from thalweg.optim.state import FittedState
from thalweg.rules import WEIGHTS

OptimizerState: TypeAlias = MutableMapping[Any, dict[str, Any]]


@dataclass
class Roster:
    state: dict[Member, FittedState]
    """Every member, in the optimizer's order."""
    idle: list[Tensor]
    """The parameters that have no gradient and no place in a launch."""

    def tensors(self) -> list[Tensor]:
        """All weights and state, in the order of the members' places."""
        placed = {
            member.places[slot]: tensor
            for member, fitted in self.state.items()
            for slot, tensor in ((WEIGHTS, member.param), *fitted.tensors.items())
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
    roster = Roster({}, [])
    # A parameter that is listed twice must find the state that its first listing made.
    entries: dict[int, dict[str, Any]] = {}
    for param, seat in _seats(groups, settings):
        entry = entries.setdefault(id(param), dict(state.get(param, ())))
        enlisted = None
        if param.grad is not None:
            enlisted = enlist(recipe, seat, entry, param, param.grad)
        elif id(param) in earlier:
            enlisted = _resting(recipe, seat, entry, param)
        if enlisted is None:
            roster.idle.append(param)
        else:
            member, fitted = enlisted
            roster.state[member] = fitted
            fitted.write_to(entry)
    return roster


def _seats(groups: Sequence[Group], settings: Settings) -> Iterator[tuple[Tensor, Seat]]:
    position = 0
    for index, group in enumerate(groups):
        for number, param in enumerate(group["params"]):
            yield param, Seat(position, index, number, group, settings.options[index], settings.traces[index])
            position += 1


def _resting(
    recipe: Recipe, seat: Seat, entry: Mapping[str, Any], param: Tensor
) -> tuple[Member, FittedState] | None:
    """A member for a parameter with no gradient, if that takes no change to it and raises no error."""
    try:
        member, fitted = enlist(recipe, seat, entry, param, param)
    except (OutsideThePlan, RuntimeError):
        return None
    return (member, fitted) if member.may_rest and not fitted.differs_from(entry) else None
