"""Check one parameter in full, and choose its plan and its back end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from thalweg.optim import backends, sharding, state, tensors
from thalweg.optim.recipe import Recipe
from thalweg.optim.settings import Group
from thalweg.plan.passes import Plan, make_plan
from thalweg.plan.trace import AVERAGE, Trace, trace


class OutsideThePlan(TypeError):
    """The parameter is of a kind that only torch's own step may be able to take."""


@dataclass(eq=False)
class Member:
    """A parameter that takes part in steps."""

    param: Tensor
    position: int
    """Its place among all the optimizer's parameters."""
    group: int
    label: str
    gradient_dtype: torch.dtype
    sparse: bool
    plan: Plan
    backend: backends.Backend
    places: dict[str, int] = field(default_factory=dict)
    """For each slot but the gradient, where its tensor stands among those gathered for a step."""

    @property
    def may_rest(self) -> bool:
        """Whether its launch can pass over it in a step that gives it no gradient."""
        return self.backend != "arrays" and not self.sparse and not sharding.is_sharded(self.param)


class Seat(NamedTuple):
    """Where a parameter stands in the optimizer, and the settings that hold there."""

    position: int
    group_index: int
    number_in_group: int
    group: Group
    options: Mapping[str, Any]
    trace: Trace

    @property
    def label(self) -> str:
        names = self.group.get("param_names", ())
        if self.number_in_group < len(names):
            return f"parameter {names[self.number_in_group]!r}"
        return f"parameter {self.number_in_group} of group {self.group_index}"


def enlist(
    recipe: Recipe, seat: Seat, entry: Mapping[str, Any], param: Tensor, gradient: Tensor
) -> tuple[Member, state.FittedState]:
    """The member, and its state as the plan needs it. `entry`, its state so far, is not changed."""
    position, group_index, _, group, options, traced = seat
    label = seat.label
    weights = sharding.local(param)
    _check_weights(param, weights, gradient, label)
    sparse = gradient.layout is not torch.strided
    _check_sparsity(recipe, sparse, options, label)

    gradient_dtype = torch.promote_types(gradient.dtype, torch.float32) if sparse else gradient.dtype
    storage = state.storage_for(param, gradient_dtype, group, in_blocks=not sparse)
    plan = whole_plan = make_plan(traced, storage, recipe.counts_steps)
    if sparse and AVERAGE in plan.formats:
        # Every row's average moves, so it cannot be part of a pass over some rows.
        plan = make_plan(trace(recipe.rule, {**options, "ema_decay": None}), storage, recipe.counts_steps)
    backend = backends.choose(weights, sharding.local(gradient))
    member = Member(param, position, group_index, label, gradient.dtype, sparse, plan, backend)

    return member, state.fit_state(recipe, whole_plan, traced, options, entry, param, label)


def _check_weights(param: Tensor, weights: Tensor, gradient: Tensor, label: str) -> None:
    if param.layout is not torch.strided or not {param.dtype, gradient.dtype} <= tensors.FORMATS.keys():
        raise OutsideThePlan(f"{label} is a {param.layout} tensor of {param.dtype}, which is not supported.")
    if not tensors.reads_as_stored(weights) and weights.is_complex():
        raise OutsideThePlan(f"{label} is a lazy conjugate. Call resolve_conj() on it.")
    if param.is_complex() != gradient.is_complex():
        raise RuntimeError(f"{label} is {param.dtype}, but its gradient is {gradient.dtype}.")
    tensors.require_memory(weights, label)
    if not weights.is_contiguous() and 0 in tensors.strides(weights):
        raise RuntimeError(f"More than one element of {label} refers to a single memory location. Clone it.")


def _check_sparsity(recipe: Recipe, sparse: bool, options: Mapping[str, Any], label: str) -> None:
    if sparse and recipe.sparse == "refused":
        raise RuntimeError(
            f"{recipe.name} does not support sparse gradients, please consider SparseAdam instead ({label})."
        )
    if not sparse and recipe.sparse == "required":
        raise RuntimeError(
            f"{recipe.name} does not support dense gradients, please consider Adam instead ({label})."
        )
    if sparse and options.get("weight_decay"):
        raise RuntimeError(f"weight_decay option is not compatible with sparse gradients ({label}).")
