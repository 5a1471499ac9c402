"""What must be true of a tensor before a kernel may be given its address."""

from collections.abc import Sequence
from itertools import compress
from operator import call
from typing import Any
from weakref import ref

import torch
from torch import Tensor, UntypedStorage
from torch._C._dynamo.guards import TensorGuards

from thalweg.plan.storage import Format

FORMATS: dict[torch.dtype, Format] = {
    torch.float64: "float64",
    torch.float32: "float32",
    torch.bfloat16: "bfloat16",
    torch.float16: "float16",
    torch.complex128: "float64",
    torch.complex64: "float32",
}

# Taken from the C classes, to skip a lookup for each tensor.
address = torch._C.TensorBase.data_ptr
_offset = torch._C.TensorBase.storage_offset
_storage = torch._C.TensorBase.untyped_storage
_bytes = UntypedStorage.nbytes


def is_plain(tensor: Tensor) -> bool:
    """Whether the tensor is its memory and no more: no subclass or transform stands in between."""
    kind: Any = type(tensor)
    if kind is not Tensor and not (
        kind.__torch_function__ is torch._C._disabled_torch_function_impl
        and kind.__torch_dispatch__ is Tensor.__torch_dispatch__
    ):
        return False
    return tensor.layout is torch.strided and torch._C._has_storage(tensor) and not tensor.is_meta


def reads_as_stored(tensor: Tensor) -> bool:
    """False for the lazy views, whose memory does not hold their values."""
    return not (tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor())


def strides(tensor: Tensor) -> tuple[int, ...]:
    """The strides that matter: an axis of length 1, or an empty tensor, may have any."""
    if tensor.numel() == 0:
        return ()
    return tuple(stride for stride, size in zip(tensor.stride(), tensor.shape, strict=True) if size != 1)


def span(tensor: Tensor) -> int:
    """The bytes from the first element to the end of the last."""
    if tensor.is_contiguous():
        return tensor.nbytes
    last = sum(stride * (size - 1) for stride, size in zip(tensor.stride(), tensor.shape, strict=True))
    return (last + 1) * tensor.itemsize


def is_dense(tensor: Tensor) -> bool:
    """Whether the elements fill their span, in any order of axes."""
    return tensor.is_contiguous() or tensor.permute(_outermost_first(tensor)).is_contiguous()


def _outermost_first(tensor: Tensor) -> list[int]:
    return sorted(range(tensor.ndim), key=tensor.stride, reverse=True)


def laid_out_alike(tensor: Tensor, weights: Tensor) -> bool:
    if not reads_as_stored(tensor):
        return False
    return tensor.stride() == weights.stride() or strides(tensor) == strides(weights)


def require_memory(tensor: Tensor, what: str) -> None:
    if not is_plain(tensor) or tensor.numel() == 0 or tensor._is_zerotensor():
        return
    needed, held = _offset(tensor) * tensor.itemsize + span(tensor), _bytes(_storage(tensor))
    if needed > held or address(tensor) == 0:
        raise RuntimeError(
            f"The storage of {what} has been freed or shrunk: it has {held} bytes and needs {needed}."
        )


def _guard(*tensors: Tensor) -> Any:
    """torch.compile's guard compares type, dtype, device, dispatch keys, shape and strides in C++."""
    return TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check


class Snapshot:
    """Tells quickly that tensors are, in every way but values and addresses, like some that were checked.

    It holds no tensor, so memory that the user lets go of is freed at once.
    """

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._same_kind = _guard(*tensors)
        self._storage_bytes = list(map(_bytes, map(_storage, tensors)))
        self._offsets = list(map(_offset, tensors))

    def matches(self, tensors: Sequence[Any]) -> bool:
        return (
            self._same_kind(*tensors)
            and list(map(_offset, tensors)) == self._offsets
            and list(map(_bytes, map(_storage, tensors))) == self._storage_bytes
        )


class GappedSnapshot:
    """A `Snapshot` of a list that is filled in other places each time. A mask says in which."""

    def __init__(self, length: int) -> None:
        self._same_kind: list[Any] = [lambda _: False] * length
        self._storage_bytes, self._offsets = [0] * length, [0] * length

    def add(self, tensors: Sequence[Tensor], mask: Sequence[bool]) -> None:
        for place, tensor in zip(compress(range(len(mask)), mask), tensors, strict=True):
            self._same_kind[place] = _guard(tensor)
            self._storage_bytes[place], self._offsets[place] = _bytes(_storage(tensor)), int(_offset(tensor))

    def matches(self, tensors: Sequence[Tensor], mask: Sequence[bool]) -> bool:
        return (
            all(map(call, compress(self._same_kind, mask), tensors))
            and list(map(_offset, tensors)) == list(compress(self._offsets, mask))
            and list(map(_bytes, map(_storage, tensors))) == list(compress(self._storage_bytes, mask))
        )


class FixedSnapshot(Snapshot):
    """For tensors that must also stay where they are. The last `scalar_count` hold one number each."""

    def __init__(self, tensors: Sequence[Tensor], scalar_count: int) -> None:
        self._large = slice(len(tensors) - scalar_count)
        super().__init__(tensors[self._large])
        self._addresses = list(map(address, tensors))
        self._storages: list[Any] = [ref(_storage(tensor)) for tensor in tensors[self._large]]
        # While these few bytes are held, no other tensor can come to have their addresses.
        self._scalar_storages = list(map(_storage, tensors[self._large.stop :]))

    def matches(self, tensors: Sequence[Any]) -> bool:
        try:
            return (
                self._same_kind(*tensors[self._large])
                and list(map(address, tensors)) == self._addresses
                and list(map(_bytes, map(call, self._storages))) == self._storage_bytes
            )
        except (TypeError, RuntimeError):
            # A storage is gone, or a scalar has become a number or a tensor without memory.
            return False


def can_vouch_for(tensors: Sequence[Tensor]) -> bool:
    """False for tensors that need the full checks on every step."""
    return all(map(is_plain, tensors))
