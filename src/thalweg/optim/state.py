"""Give a parameter the state that its plan needs, in the form that a kernel can take."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from thalweg.kernels.arrays import table_device
from thalweg.optim import eight_bit, sharding, tensors
from thalweg.optim.eight_bit import CODES, SCALES
from thalweg.optim.recipe import Recipe
from thalweg.optim.settings import Group
from thalweg.plan.passes import Plan
from thalweg.plan.storage import BYTES, Format, Storage, format_in_eight_bits, scales_of
from thalweg.plan.trace import STEP, Trace, trace
from thalweg.rules import WEIGHTS, Buffer

_COMPLEX = {"float32": torch.complex64, "float64": torch.complex128}
_STATE_FORMATS: dict[torch.dtype, Format] = {**tensors.FORMATS, torch.int8: "int8"}


@dataclass
class FittedState:
    """One parameter's state, which may differ from its entry in `optimizer.state`."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    """By slot."""
    keys: dict[str, str] = field(default_factory=dict)
    """By slot, for those that are saved."""
    stale_keys: list[str] = field(default_factory=list)
    """What the entry holds in another form."""

    def put(self, slot: str, key: str, tensor: Tensor) -> None:
        self.tensors[slot], self.keys[slot] = tensor, key

    def differs_from(self, entry: Mapping[str, Any]) -> bool:
        return any(entry.get(key) is not self.tensors[slot] for slot, key in self.keys.items())

    def write_to(self, entry: dict[str, Any]) -> None:
        entry.update({key: self.tensors[slot] for slot, key in self.keys.items()})
        for key in self.stale_keys:
            entry.pop(key, None)


def storage_for(param: Tensor, gradient_dtype: torch.dtype, group: Group, in_blocks: bool) -> Storage:
    """`in_blocks` says that each step rewrites whole blocks, which 8-bit state needs for its scales."""
    weights = tensors.FORMATS[param.dtype]
    # bfloat16 has float32's range in float16's size, so squared gradients do not underflow.
    state: Format = "bfloat16" if weights == "float16" else weights
    if group.get("state_dtype") is not None and not param.is_complex():
        state = _STATE_FORMATS[group["state_dtype"]]
    if state == "int8" and not in_blocks:
        state = "bfloat16"
    scalars: Format = "float64" if torch.get_default_dtype() == torch.float64 else "float32"
    rounding = bool(group.get("stochastic_rounding", True))
    return Storage(weights, tensors.FORMATS[gradient_dtype], state, scalars, rounding)


def fit_state(
    recipe: Recipe,
    plan: Plan,
    traced: Trace,
    options: Mapping[str, Any],
    entry: Mapping[str, Any],
    param: Tensor,
    label: str,
) -> FittedState:
    """What `entry` has is kept or converted, and what it lacks is started. `entry` is not changed."""
    keys = {slot: recipe.key(slot) for slot in plan.slots if slot in traced.state}
    found = {slot: entry.get(key) for slot, key in keys.items()}
    missing = [slot for slot, key in keys.items() if found[slot] is None and key + CODES not in entry]
    if missing and entry:
        _require_core_state(recipe, missing, entry, label)
    if not recipe.counts_steps and STEP in keys:
        # With no step saved, state that is already there shows that this is not the first one.
        fresh = any(slot in recipe.rule.state for slot in missing)
        if fresh or STEP in missing:
            found[STEP] = float(not fresh and len(missing) < len(keys))

    fitted = FittedState()
    for slot, key in keys.items():
        declared, stored_as = traced.state[slot], plan.formats[slot]
        value: Any = found[slot]
        what = f"state {key!r} of {label}"
        if is_new := value is None and slot in missing:
            named = {WEIGHTS: param, **recipe.rule.defaults, **options}
            start = named[declared.start] if isinstance(declared.start, str) else declared.start
            value = _filled(param, stored_as, start) if isinstance(declared, Buffer) else float(start)
        if not isinstance(declared, Buffer):
            device = table_device(sharding.local(param).device)
            fitted.put(slot, key, _conformed_scalar(value, stored_as, device, what))
            continue
        codes, scales = entry.get(key + CODES), entry.get(key + SCALES)
        if value is None and not _codes_fit(codes, scales, param, stored_as, what):
            value = eight_bit.decode(
                entry[key + CODES], entry[key + SCALES], format_in_eight_bits(declared), what
            )
        if BYTES[stored_as] > 1:
            fitted.put(slot, key, value if is_new else conformed_buffer(value, param, stored_as, what))
            fitted.stale_keys += [key + CODES, key + SCALES]
            continue
        if value is _ZEROS:
            codes, scales = eight_bit.blank(param)
        elif value is not None:
            codes, scales = eight_bit.encode(
                conformed_buffer(value, param, "float32", what), param, stored_as
            )
        assert codes is not None and scales is not None
        fitted.put(slot, key + CODES, codes)
        fitted.put(scales_of(slot), key + SCALES, scales)
        fitted.stale_keys.append(key)
    if STEP in keys and not (recipe.counts_steps or plan.rounds or keys[STEP] in entry):
        del fitted.keys[STEP]
    return fitted


_ZEROS: Any = object()
"""Stands for 8-bit state that starts at zero, which is never made at full width."""


def _filled(param: Tensor, stored_as: Format, start: Any) -> Any:
    if BYTES[stored_as] == 1:
        return _ZEROS if start is not param and start == 0 else _filled(param, "float32", start)
    if start is param:
        return _empty(param, stored_as).copy_(param)
    return _empty(param, stored_as).fill_(complex(start, start) if param.is_complex() else float(start))


def _codes_fit(codes: Any, scales: Any, param: Tensor, stored_as: Format, what: str) -> bool:
    if not isinstance(scales, Tensor):
        raise RuntimeError(f"The {what} is damaged: it has 8-bit codes but no scales.")
    tensors.require_memory(scales, f"the {what}")
    return (
        _fits(codes, param, torch.int8, what)
        and BYTES[stored_as] == 1
        and (scales.dtype, scales.device) == (torch.float32, sharding.local(param).device)
        and scales.shape == (eight_bit.scale_count(codes),)
        and scales.is_contiguous()
    )


def conformed_buffer(found: Any, param: Tensor, stored_as: Format, what: str) -> Tensor:
    """`found` itself if it has the parameter's form, or else a copy that has."""
    buffer: Tensor = found.to_dense() if isinstance(found, Tensor) and found.is_sparse else found
    if _fits(buffer, param, _dtype(param, stored_as), what):
        return buffer
    return _empty(param, stored_as).copy_(sharding.placed_like(buffer, param))


def _fits(found: Any, param: Tensor, dtype: torch.dtype, what: str) -> bool:
    """Whether a kernel can take `found` as it is. It is an error if no conversion would help."""
    if not isinstance(found, Tensor) or found.shape != param.shape:
        got = f"has shape {tuple(found.shape)}" if isinstance(found, Tensor) else f"is {found!r}"
        raise RuntimeError(f"The {what} {got}, but must be a tensor of shape {tuple(param.shape)}.")
    there, weights = sharding.local(found), sharding.local(param)
    tensors.require_memory(there, f"the {what}")
    return (
        found.dtype == dtype
        and there.device == weights.device
        and sharding.placed_alike(found, param)
        and tensors.is_plain(there) == tensors.is_plain(weights)
        and (tensors.laid_out_alike(there, weights) if tensors.is_dense(weights) else tensors.is_dense(there))
        and tensors.reads_as_stored(there)
    )


def _conformed_scalar(found: Any, stored_as: Format, device: torch.device, what: str) -> Tensor:
    """`found`, a number or a tensor, as the 0-dimensional tensor that torch keeps."""
    dtype = getattr(torch, stored_as)
    if not isinstance(found, Tensor):
        return torch.full((), found, dtype=dtype, device=device)
    if found.numel() != 1:
        raise RuntimeError(f"The {what} must be one number, but has shape {tuple(found.shape)}.")
    there: Tensor = sharding.local(found)
    tensors.require_memory(there, f"the {what}")
    if (
        there is found
        and (found.dtype, found.device, found.ndim) == (dtype, device, 0)
        and not found.is_neg()
    ):
        return there
    # A view where one will do, since other processes may share the count.
    return there.detach().reshape(()).to(device, dtype, copy=there is not found or found.is_neg())


def _require_core_state(recipe: Recipe, missing: list[str], entry: Mapping[str, Any], label: str) -> None:
    """State that an option switches on may start late. State that the rule always has may not."""
    core = set(trace(recipe.rule, {}).state) - (set() if recipe.counts_steps else {STEP})
    lost = [recipe.key(slot) for slot in missing if slot in core]
    if lost and any(recipe.key(slot) in entry for slot in core):
        raise RuntimeError(
            f"The state of {label} has {sorted(entry)} but not {lost}. Was it loaded from another optimizer?"
        )


def _dtype(param: Tensor, stored_as: Format) -> torch.dtype:
    dtype: torch.dtype = _COMPLEX[stored_as] if param.is_complex() else getattr(torch, stored_as)
    return dtype


def _empty(param: Tensor, stored_as: Format) -> Tensor:
    return torch.empty_like(param, dtype=_dtype(param, stored_as), requires_grad=False)
