"""Give a parameter the state that its plan needs, in the form that a kernel can take."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from thalweg.optim import sharding, tensors
from thalweg.optim.settings import Group
from thalweg.plan.storage import Format, Storage
from thalweg.rules import WEIGHTS, Buffer

_COMPLEX = {"float32": torch.complex64, "float64": torch.complex128}


def storage_for(param: Tensor, gradient_dtype: torch.dtype, group: Group) -> Storage:
    weights = tensors.FORMATS[param.dtype]
    # bfloat16 has float32's range in float16's size, so squared gradients do not underflow.
    state: Format = "bfloat16" if weights == "float16" else weights
    if group.get("state_dtype") is not None and not param.is_complex():
        state = tensors.FORMATS[group["state_dtype"]]
    scalars: Format = "float64" if torch.get_default_dtype() == torch.float64 else "float32"
    rounding = bool(group.get("stochastic_rounding", True))
    return Storage(weights, tensors.FORMATS[gradient_dtype], state, scalars, rounding)


def new_buffer(param: Tensor, stored_as: Format, declared: Buffer, options: Mapping[str, Any]) -> Tensor:
    buffer = _empty(param, stored_as)
    if declared.start == WEIGHTS:
        return buffer.copy_(param)
    start = float(options[declared.start] if isinstance(declared.start, str) else declared.start)
    return buffer.fill_(complex(start, start) if param.is_complex() else start)


def conformed_buffer(found: Any, param: Tensor, stored_as: Format, what: str) -> Tensor:
    """`found` itself if it has the parameter's form, or else a copy that has."""
    if not isinstance(found, Tensor) or found.shape != param.shape:
        got = f"has shape {tuple(found.shape)}" if isinstance(found, Tensor) else f"is {found!r}"
        raise RuntimeError(f"The {what} {got}, but must be a tensor of shape {tuple(param.shape)}.")
    if found.layout is not torch.strided:
        found = found.to_dense()
    there, weights = sharding.local(found), sharding.local(param)
    tensors.require_memory(there, f"the {what}")
    fits = (
        found.dtype == _dtype(param, stored_as)
        and there.device == weights.device
        and sharding.placed_alike(found, param)
        and tensors.is_plain(there) == tensors.is_plain(weights)
        and (tensors.laid_out_alike(there, weights) if tensors.is_dense(weights) else tensors.is_dense(there))
        and tensors.reads_as_stored(there)
    )
    return found if fits else _empty(param, stored_as).copy_(sharding.placed_like(found, param))


def conformed_scalar(found: Any, stored_as: Format, device: torch.device, what: str) -> Tensor:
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
    return there.detach().reshape(()).to(device, dtype, copy=True)


def _dtype(param: Tensor, stored_as: Format) -> torch.dtype:
    dtype: torch.dtype = _COMPLEX[stored_as] if param.is_complex() else getattr(torch, stored_as)
    return dtype


def _empty(param: Tensor, stored_as: Format) -> Tensor:
    return torch.empty_like(param, dtype=_dtype(param, stored_as), requires_grad=False)
