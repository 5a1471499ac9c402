"""Convert between a state tensor and its 8-bit form: a code for each element, and a scale for each block."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from thalweg.kernels.evaluating import LAYOUT, block_numbers, evaluate
from thalweg.optim import sharding
from thalweg.optim.recipe import Recipe
from thalweg.plan import storage as codec
from thalweg.plan.graph import leaf
from thalweg.plan.storage import SCALE_BLOCK, Format
from thalweg.rules import Buffer

CODES, SCALES = "_codes", "_scales"
"""The endings of the two keys in the optimizer's state. torch would take the plain key for the numbers."""


def scale_count(codes: Tensor) -> int:
    return -(-sharding.local(codes).numel() // SCALE_BLOCK)  # type: ignore[no-any-return]


def blank(param: Tensor) -> tuple[Tensor, Tensor]:
    """Codes and scales for zeros. A shard has blocks of its own."""
    codes = torch.zeros_like(param, dtype=torch.int8, requires_grad=False)
    return codes, torch.zeros(scale_count(codes), dtype=torch.float32, device=sharding.local(codes).device)


def encode(values: Tensor, param: Tensor, stored_as: Format) -> tuple[Tensor, Tensor]:
    """Rounds to the nearest code, so that what `decode` gave comes back exactly."""
    codes, scales = blank(param)
    there, value = sharding.local(codes), leaf("load", "value")
    roots = codec.store_in_blocks(value, stored_as, None)
    given = {value: sharding.local(values).float(), LAYOUT: there}
    new_codes, peaks = evaluate(roots, given, torch.float32, there.device)
    there.copy_(new_codes)
    scales.view(torch.int32)[block_numbers(there)] = peaks
    return codes, scales


def decode(codes: Tensor, scales: Tensor, stored_as: Format, what: str) -> Tensor:
    if codes.dtype != torch.int8 or not isinstance(scales, Tensor) or scales.shape != (scale_count(codes),):
        raise RuntimeError(f"The {what} is damaged: its 8-bit codes and their scales do not belong together.")
    there = sharding.local(codes)
    given = {
        leaf("load_bits", "state"): there.int(),
        leaf("load_scale", "state"): scales.to(there.device, torch.float32).view(torch.int32)[
            block_numbers(there)
        ],
    }
    values = torch.empty_like(codes, dtype=torch.float32)
    sharding.local(values).copy_(
        evaluate([codec.load("state", stored_as)], given, torch.float32, there.device)[0]
    )
    return values


def decoded_entry(recipe: Recipe, entry: Mapping[str, Any]) -> dict[str, Any]:
    """One parameter's state, with float32 in place of any codes and scales."""
    plain = dict(entry)
    for name, declared in recipe.rule.state.items():
        key = recipe.key(name)
        if isinstance(declared, Buffer) and key + CODES in plain:
            codes, scales = plain.pop(key + CODES), plain.pop(key + SCALES)
            plain[key] = decode(codes, scales, codec.format_in_eight_bits(declared), f"state {key!r}")
    return plain
