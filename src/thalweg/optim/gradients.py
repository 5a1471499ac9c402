"""Collect each step's gradients, in the form that the launches were built for."""

from collections.abc import Sequence
from itertools import compress, repeat
from operator import attrgetter, is_not
from typing import Any

import numpy as np
import torch
from torch import Tensor

from thalweg.kernels.rows import ABSENT
from thalweg.optim import sharding, tensors
from thalweg.optim.members import Member
from thalweg.optim.overlap import WrittenMemory

_gradient_of = attrgetter("grad")


class Gradients:
    """`members` are ordered so that those with dense gradients come first."""

    def __init__(
        self, members: list[Member], idle: list[Tensor], weights: Sequence[Tensor], written: WrittenMemory
    ) -> None:
        self._members = members
        self._params = [member.param for member in members]
        self._idle = idle
        self._dense = sum(not member.sparse for member in members)
        self._sharded = any(map(sharding.is_sharded, self._params))
        self._written = written
        self._lengths = np.array(
            [weights[row].numel() * members[row].gradient_dtype.itemsize for row in range(self._dense)],
            np.int64,
        )
        self._snapshot: tensors.Snapshot | None = None
        self._gapped = tensors.GappedSnapshot(self._dense)
        self._needed = [not member.may_rest for member in members[: self._dense]]
        self._clear_addresses: list[int] = []

    def collect(self, held: Sequence[Tensor]) -> tuple[list[Any], list[int]] | None:
        """Each member's gradient and the dense ones' addresses, or None if the launches no longer fit.

        `held` begins with the members' weights. A gradient may be None, or a copy of `p.grad`.
        """
        if self._idle and any(map(is_not, map(_gradient_of, self._idle), repeat(None))):
            return None
        found = list(map(_gradient_of, self._params))
        if self._sharded:
            found = list(map(_local_gradient, found, self._params))
        dense = found[: self._dense]
        addresses = self._known_addresses(dense)
        gradients = found.copy()
        for row in range(0 if addresses is None else self._dense, len(found)):
            gradients[row] = _fitted(found[row], self._members[row], held[row])
            if gradients[row] is NotImplemented:
                return None
        if addresses is None:
            addresses = list(map(_address_or_absent, gradients[: self._dense]))
            if not any(map(is_not, gradients, found)):
                self._remember(dense)

        if addresses != self._clear_addresses:
            overlapping = self._written.touched_by(addresses, self._lengths)
            self._clear_addresses = [] if len(overlapping) else addresses
            # The step must see such a gradient as it was when the step began.
            for row in overlapping:
                if addresses[row] != ABSENT:
                    gradients[row] = gradients[row].clone()
                    addresses[row] = tensors.address(gradients[row])
        return gradients, addresses

    def _known_addresses(self, dense: list[Any]) -> list[int] | None:
        """None unless each gradient is like one that passed the full checks, or may be missing."""
        if self._snapshot is not None and self._snapshot.matches(dense):
            return list(map(tensors.address, dense))
        mask, present = _present(dense)
        if not (self._gapped.matches(present, mask) and all(compress(mask, self._needed))):
            return None
        return [ABSENT if gradient is None else tensors.address(gradient) for gradient in dense]

    def _remember(self, dense: list[Any]) -> None:
        mask, present = _present(dense)
        if not tensors.can_vouch_for(present):
            return
        if all(mask):
            self._snapshot = tensors.Snapshot(dense)
        else:
            self._gapped.add(present, mask)


def _present(gradients: list[Any]) -> tuple[list[bool], list[Tensor]]:
    mask = list(map(is_not, gradients, repeat(None)))
    return mask, list(compress(gradients, mask))


def _local_gradient(gradient: Tensor | None, param: Tensor) -> Any:
    return None if gradient is None else sharding.local(sharding.placed_like(gradient, param))


def _address_or_absent(gradient: Tensor | None) -> int:
    return tensors.address(gradient) if gradient is not None and tensors.is_plain(gradient) else ABSENT


def _fitted(gradient: Tensor | None, member: Member, weights: Tensor) -> Any:
    """The gradient as the member's launch can take it, or NotImplemented if it needs another launch."""
    if gradient is None:
        return None if member.may_rest else NotImplemented
    if gradient.dtype != member.gradient_dtype or (gradient.layout is not torch.strided) != member.sparse:
        return NotImplemented
    if gradient.shape != weights.shape or gradient.device != weights.device:
        raise RuntimeError(
            f"{member.label} has shape {tuple(weights.shape)} on {weights.device}, "
            f"but its gradient has shape {tuple(gradient.shape)} on {gradient.device}."
        )
    if member.sparse:
        return gradient
    tensors.require_memory(gradient, f"the gradient of {member.label}")
    if member.backend == "arrays":
        return gradient.resolve_conj().resolve_neg()
    if not tensors.is_plain(gradient):
        return NotImplemented
    if tensors.laid_out_alike(gradient, weights):
        return gradient
    return torch.empty_like(weights, dtype=gradient.dtype).copy_(gradient.detach())
