"""Run a plan as torch operations: slower than a kernel, but right on any device and for any layout."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from thalweg.kernels.rows import Rows
from thalweg.plan.graph import POSITION, Node
from thalweg.plan.passes import Plan
from thalweg.plan.storage import BYTES
from thalweg.plan.trace import GRADIENT

_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    **{name: getattr(torch, name) for name in ("add", "subtract", "multiply", "divide", "abs", "sqrt")},
    **{name: getattr(torch, name) for name in ("less", "less_equal", "not_equal")},
    **{name: getattr(torch, name) for name in ("maximum", "minimum", "where")},
    **{name: getattr(torch, f"bitwise_{name}") for name in ("and", "or", "xor", "not")},
    "negate": torch.neg,
    "power": torch.pow,
    "equal": torch.eq,
    "both": torch.logical_and,
    "either": torch.logical_or,
    "shift_left": torch.bitwise_left_shift,
    "shift_right": torch.bitwise_right_shift,
    "to_bits": lambda x: x.float().view(torch.int32),
    "to_integer": lambda x: x.int(),
}


def table_device(device: torch.device) -> torch.device:
    """Where per-tensor values live. They are float64, which Apple's and many Intel GPUs lack."""
    return device if device.type in ("cuda", "meta") else torch.device("cpu")


def _evaluate(
    nodes: list[Node],
    values: dict[Node, Tensor],
    keep: Iterable[Node],
    real: torch.dtype,
    device: torch.device,
) -> None:
    """Add `keep` to `values`, freeing each other result after its last use."""
    last_use = {arg: node for node in nodes if node not in values for arg in node.args}
    for node in keep:
        last_use.pop(node, None)
    for node in nodes:
        if node in values:
            continue
        operands = [values[arg] for arg in node.args]
        if node.is_literal:
            dtype = real if node.op == "real" else torch.int32
            values[node] = torch.full((), node.label, dtype=dtype, device=device)
        elif node.op in ("from_bits", "to_real"):
            values[node] = (operands[0].view(torch.float32) if node.op == "from_bits" else operands[0]).to(
                real
            )
        else:
            values[node] = _OPERATIONS[node.op](*operands)
        for arg in node.args:
            if last_use.get(arg) is node:
                values.pop(arg, None)


class ArrayLaunch:
    """Set `tensors` to a list for each row, in the order of the plan's slots, before running.

    A sparse gradient must be coalesced, and only its entries are updated.
    """

    def __init__(self, plan: Plan, rows: Rows, device: torch.device) -> None:
        self.plan = plan
        self.tensors: Sequence[Sequence[Tensor]] = ()
        self._rows = rows
        self._device = device
        self._real: torch.dtype = getattr(torch, plan.compute)
        doubles = partial(torch.zeros, dtype=torch.float64, device=table_device(device))
        self.sums = doubles(len(rows), len(plan.totals))
        self._options = doubles(rows.group_count, len(plan.options))
        self._squared_norm = doubles(())
        self._groups = torch.from_numpy(rows.groups).to(self.sums.device)

    def set_option(self, group: int, column: int, value: Any) -> None:
        self._fill(self._options[group, column], value)

    def set_squared_norm(self, value: Any) -> None:
        self._fill(self._squared_norm, value)

    @staticmethod
    def _fill(cell: Tensor, value: Any) -> None:
        cell.fill_(value.detach().reshape(()).to(cell.device) if isinstance(value, Tensor) else value)

    @torch.no_grad()
    def run(self, index: int) -> None:
        proceed = self._squared_norm < torch.inf if self.plan.is_guarded(index) else None
        coefficients = self._prepare(index, proceed)
        proceed = None if proceed is None else proceed.to(self._device)
        for row in range(len(self._rows)):
            self._sweep(index, row, {node: each[row] for node, each in coefficients.items()}, proceed)

    def _prepare(self, index: int, proceed: Tensor | None) -> dict[Node, Tensor]:
        """The per-tensor work, for all rows at once."""
        plan, sweep, count = self.plan, self.plan.passes[index], len(self._rows)

        def cells(slot: str) -> list[Tensor]:
            return [row[plan.slots.index(slot)] for row in self.tensors]

        values = plan.row_inputs(
            index,
            option=lambda column: self._options[self._groups, column],
            scalar=lambda slot: torch.stack(cells(slot)).double(),
            total=lambda column: self.sums[:, column],
            squared_norm=self._squared_norm,
        )
        wanted = [*sweep.coefficients, *sweep.scalars.values()]
        _evaluate(sweep.row_nodes, values, wanted, torch.float64, self.sums.device)
        for slot, node in sweep.scalars.items():
            new = (
                values[node]
                if proceed is None
                else torch.where(proceed, values[node], torch.stack(cells(slot)))
            )
            torch._foreach_copy_(cells(slot), new.to(cells(slot)[0].dtype).expand(count).unbind())
        return {
            node: (values[node].to(self._real) if node.kind == "real" else values[node])
            .to(self._device)
            .expand(count)
            for node in sweep.coefficients
        }

    def _sweep(self, index: int, row: int, values: dict[Node, Tensor], proceed: Tensor | None) -> None:
        plan, sweep = self.plan, self.plan.passes[index]
        tensors = dict(zip(plan.slots, self.tensors[row], strict=True))
        gradient = tensors[GRADIENT]
        entries = tuple(gradient.indices()) if gradient.is_sparse else None
        if entries is not None:
            tensors[GRADIENT] = gradient.values()
        stored = {slot: _as_stored(tensors[slot], BYTES[plan.formats[slot]]) for slot in sweep.slots}

        def read(slot: str) -> Tensor:
            return stored[slot] if entries is None or slot == GRADIENT else stored[slot][entries]

        for node in sweep.loads:
            values[node] = read(node.label).to(self._real if node.kind == "real" else torch.int32)
        if POSITION in sweep.element_nodes:
            positions = _positions(stored[next(iter(sweep.stores))], entries)
            values[POSITION] = (positions + int(self._rows.origins[row])).int()
        wanted = [*sweep.stores.values(), *sweep.terms.values()]
        _evaluate(sweep.element_nodes, values, wanted, self._real, self._device)

        for total, term in sweep.terms.items():
            self.sums[row, plan.totals.index(total)] = values[term].sum().to(self.sums.device)
        # A value that is only a load must be copied before its slot is overwritten.
        results = {
            slot: values[node].to(stored[slot].dtype, copy=not node.args)
            for slot, node in sweep.stores.items()
        }
        for slot, new in results.items():
            if proceed is not None:
                new = torch.where(proceed, new, read(slot))
            if entries is None:
                stored[slot].copy_(new)
            else:
                stored[slot][entries] = new


def _as_stored(tensor: Tensor, size: int) -> Tensor:
    """The tensor as the plan sees it: complex numbers as pairs, and 16-bit floats as their bits."""
    real = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return real.detach().view(torch.int16) if size == 2 else real


def _positions(like: Tensor, entries: tuple[Tensor, ...] | None) -> Tensor:
    """Each element's place in memory, as a kernel counts it, so that both round alike."""
    strides = torch.empty_strided(like.shape, like.stride(), device="meta").clone().stride()
    leading = len(entries or ())
    positions = torch.zeros((), dtype=torch.int64, device=like.device)
    for indices, stride in zip(entries or (), strides, strict=False):
        positions = positions + indices * stride
    for size, stride in zip(like.shape[leading:], strides[leading:], strict=True):
        positions = positions[..., None] + torch.arange(size, device=like.device) * stride
    return positions
