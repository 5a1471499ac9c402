"""Parameters that are split over ranks: kernels run on the local shard, and sums are those of the whole."""

import inspect
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from thalweg.kernels.rows import Launch

_UNSHARDED = (Tensor, torch.nn.Parameter)


def is_sharded(tensor: Any) -> bool:
    if type(tensor) in _UNSHARDED:
        return False
    # No DTensor can exist until its module, which is slow to import, has been loaded.
    module = sys.modules.get("torch.distributed.tensor")
    return module is not None and isinstance(tensor, module.DTensor)


def local(tensor: Any) -> Any:
    return tensor._local_tensor if type(tensor) not in _UNSHARDED and is_sharded(tensor) else tensor


def placed_alike(tensor: Any, param: Any) -> bool:
    if not (is_sharded(tensor) and is_sharded(param)):
        return is_sharded(tensor) == is_sharded(param)
    return bool(tensor.placements == param.placements and tensor.device_mesh == param.device_mesh)


def placed_like(tensor: Any, param: Any) -> Any:
    """`tensor`, split as `param` is. A gradient may still be a partial sum."""
    if placed_alike(tensor, param):
        return tensor
    if not (is_sharded(tensor) and is_sharded(param)):
        raise RuntimeError("A parameter, its gradient and its state must all be DTensors, or none of them.")
    return tensor.redistribute(param.device_mesh, param.placements)


def whole(tensor: Any) -> Any:
    return tensor.full_tensor() if is_sharded(tensor) else tensor


def shard_like(everywhere: Tensor, param: Any) -> Any:
    """This rank's part of a tensor that every rank has."""
    if not is_sharded(param):
        return everywhere
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(everywhere, param.device_mesh, param.placements, src_data_rank=None)


def origin(param: Any) -> int:
    """The position of the shard's first element, so that it rounds as it would in the whole tensor."""
    if not is_sharded(param):
        return 0
    from torch.distributed.tensor._utils import compute_local_shape_and_global_offset

    _, offsets = compute_local_shape_and_global_offset(param.shape, param.device_mesh, param.placements)
    return int(sum(offset * stride for offset, stride in zip(offsets, param.stride(), strict=False)))


def is_called_from(module_name: str) -> bool:
    """Whether this module is among the callers. torch's wrappers tell the optimizer nothing."""
    module = sys.modules.get(module_name)
    frame = inspect.currentframe() if module else None
    while frame is not None and frame.f_globals is not vars(module):
        frame = frame.f_back
    return frame is not None


def refuse_partial_norms(params: Iterable[Tensor], needs_global_norm: bool, needs_tensor_norms: bool) -> None:
    """Raise where this rank sees only a part of what a norm covers, and cannot ask the other ranks."""
    if needs_global_norm and is_called_from("torch.distributed.optim.zero_redundancy_optimizer"):
        raise ValueError(
            "max_grad_norm cannot be used under ZeroRedundancyOptimizer, which shows this optimizer only one "
            "rank's parameters. Call torch.nn.utils.clip_grad_norm_ on the whole model, or use FSDP2."
        )
    if (needs_global_norm or needs_tensor_norms) and any(
        getattr(param, "_fsdp_flattened", False) or getattr(param, "_is_flat_param", False)
        for param in params
    ):
        raise ValueError(
            "max_grad_norm and layer-wise rules need whole tensors' norms, which FullyShardedDataParallel "
            "hides. Use FSDP2 (fully_shard)."
        )


class Shards:
    """Adds up the sums of sharded tensors over their ranks, in one collective for each pass and mesh axis.

    Ranks may group their shards into launches differently, so sums travel in the parameters' order.
    """

    def __init__(
        self, launches: Iterable[tuple[Launch, Sequence[tuple[int, Any]]]], param_count: int
    ) -> None:
        """Each launch comes with the position and the parameter of each of its rows."""
        self._param_count = param_count
        split = sorted(
            (position, row, launch, param)
            for launch, pairs in launches
            for row, (position, param) in enumerate(pairs)
            if launch.plan.totals and is_sharded(param)
        )
        found: defaultdict[Any, dict[Launch, list[tuple[int, int]]]] = defaultdict(dict)
        for position, row, launch, param in split:
            axes = tuple(axis for axis, place in enumerate(param.placements) if not place.is_replicate())
            if axes:
                found[param.device_mesh, axes].setdefault(launch, []).append((row, position))
        self._parts: defaultdict[Any, list[tuple[Launch, Tensor, Tensor]]] = defaultdict(list)
        for key, by_launch in found.items():
            for launch, pairs in by_launch.items():
                rows, positions = torch.tensor(pairs, device=_sums(launch).device).T
                self._parts[key].append((launch, rows, positions))

    def __bool__(self) -> bool:
        return bool(self._parts)

    def combine(self, index: int) -> None:
        """Replace the local sums of one pass with the global ones."""
        for (mesh, axes), parts in self._parts.items():
            blocks = [
                (_sums(launch)[:, launch.plan.totals_of(index)], rows, positions)
                for launch, rows, positions in parts
                if index < len(launch.plan.passes) and launch.plan.passes[index].terms
            ]
            if not blocks:
                continue
            width = max(sums.shape[1] for sums, _, _ in blocks)
            table = torch.zeros(self._param_count, width, dtype=torch.float64, device=mesh.device_type)
            for sums, rows, positions in blocks:
                table[positions, : sums.shape[1]] = sums[rows].to(table.device)
            for axis in axes:
                torch.distributed.all_reduce(table, group=mesh.get_group(axis))
            for sums, rows, positions in blocks:
                sums[rows] = table[positions, : sums.shape[1]].to(sums.device)


def _sums(launch: Launch) -> Tensor:
    return launch.sums if isinstance(launch.sums, Tensor) else torch.from_numpy(launch.sums)
