"""Loads and stores for each storage format, as graph nodes, so that every back end shares them.

A rule computes in float32 or float64. The 16-bit formats are read and written as integers,
which vectorises on any processor and lets the rounding be ours.

The 8-bit formats code a root of each value's share of its block's largest: the square root for an
average of gradients, the fourth root for an average of their squares. Both then go as the root of
the gradient, so beside an outlier they lose precision together and their ratio stays bounded.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from thalweg.plan.graph import POSITION, Node, apply, integer, leaf, real
from thalweg.rules import Buffer

Format: TypeAlias = Literal["float64", "float32", "bfloat16", "float16", "int8", "int8_squares"]

BYTES: dict[Format, int] = {
    "float64": 8,
    "float32": 4,
    "bfloat16": 2,
    "float16": 2,
    "int8": 1,
    "int8_squares": 1,
}

SCALE_BLOCK = 256
"""How many neighbours in memory share one scale in the 8-bit formats."""

_REBIAS = (127 - 15) << 23  # From float32's exponent to float16's.
_HALF_NORMAL = 2.0**-14


@dataclass(frozen=True)
class Storage:
    """The formats in which one tensor's weights, gradient and state lie in memory."""

    weights: Format
    gradient: Format
    state: Format
    scalars: Format = "float64"
    stochastic_rounding: bool = True

    @property
    def compute(self) -> Format:
        return "float64" if self.weights == "float64" else "float32"


def format_in_eight_bits(declared: Buffer) -> Format:
    """bfloat16, unless the rule has declared 8 bits safe for this buffer."""
    formats: dict[str | None, Format] = {"signed": "int8", "squares": "int8_squares", None: "bfloat16"}
    return formats[declared.eight_bit]


def scales_of(slot: str) -> str:
    return f"<scales of {slot}>"


def element_type(stored_as: Format) -> str:
    """The type through which a kernel reads and writes this format."""
    return {1: "int8", 2: "int16"}.get(BYTES[stored_as], stored_as)


def load(slot: str, stored_as: Format) -> Node:
    if BYTES[stored_as] > 2:
        return leaf("load", slot)
    bits = leaf("load_bits", slot)
    if BYTES[stored_as] == 1:
        is_signed = stored_as == "int8"
        code = apply("to_real", bits if is_signed else _op("add", bits, 128))
        root = apply("multiply", code, real(1 / 127 if is_signed else 1 / 255))
        share = apply("multiply", root, apply("abs", root)) if is_signed else _squared(_squared(root))
        scale = apply("from_bits", leaf("load_scale", slot))
        # A block that has decayed this far would soon hold subnormal numbers, which are slow.
        return apply("multiply", share, apply("where", apply("less", scale, real(2.0**-100)), real(0), scale))
    if stored_as == "bfloat16":
        return apply("from_bits", _op("shift_left", bits, 16))
    size = _op("and", bits, 0x7FFF)
    subnormal = apply("to_bits", apply("multiply", apply("to_real", size), real(2.0**-24)))
    normal = _op("add", _op("shift_left", size, 13), _REBIAS)
    finite = apply("where", _op("less", size, 0x0400), subnormal, normal)
    unsigned = apply("where", _op("less", size, 0x7C00), finite, _op("or", normal, 0x7F800000))
    return apply("from_bits", _op("or", unsigned, _op("and", bits, 0x80000000)))


def store(value: Node, stored_as: Format, noise: Node | None) -> Node:
    """What to write for `value`. `noise` is 16 random bits, or None to round to the nearest."""
    if BYTES[stored_as] > 2:
        return value
    bits = apply("to_bits", value)
    is_nan = apply("not_equal", value, value)
    if stored_as == "bfloat16":
        # Rounding could carry a NaN's bits over into zero.
        return _op("shift_right", apply("where", is_nan, bits, _nudged(bits, 16, noise)), 16)
    size = apply("abs", value)
    is_subnormal = apply("less", size, real(_HALF_NORMAL))
    subnormal = apply("multiply", apply("where", is_subnormal, size, real(0)), real(2.0**37))
    normal = _op("subtract", _op("and", bits, 0x7FFFFFFF), _REBIAS)
    fixed_point = apply("where", is_subnormal, apply("to_integer", subnormal), normal)
    rounded = _op("shift_right", _nudged(fixed_point, 13, noise), 13)
    unsigned = apply("where", _op("less", rounded, 0x7C00), rounded, integer(0x7C00))
    signed = _op("or", unsigned, _op("and", _op("shift_right", bits, 16), 0x8000))
    return apply("where", is_nan, integer(0x7E00), signed)


def store_in_blocks(value: Node, stored_as: Format, noise: Node | None) -> tuple[Node, Node]:
    """The 8-bit code for `value`, and the bits of its block's scale."""
    # Integers order as sizes do, and their maximum vectorises. A NaN must not take its neighbours with it.
    size = _op("and", apply("to_bits", value), 0x7FFFFFFF)
    peak = apply("block_max", apply("where", _op("less", size, 0x7F800000), size, integer(0)))
    scale, top = apply("from_bits", peak), 127
    if stored_as == "int8_squares":
        # Roots are the slow part, and a rule has usually taken this one already.
        value, scale, top = apply("sqrt", value), apply("sqrt", scale), 255
    share = apply("multiply", value, apply("divide", real(1), scale))
    root = apply("sqrt", apply("abs", share))
    root = apply("where", apply("less", root, real(1)), root, real(1))
    # The margin gives the largest value the top code whatever the rounding, so it is stored exactly.
    fixed_point = apply("to_integer", apply("multiply", root, real(top * 2**16 + 4)))
    code = _op("shift_right", _nudged(fixed_point, 16, noise), 16)
    code = apply("where", _op("less", code, top), code, integer(top))
    if stored_as == "int8_squares":
        # Below code 4, one code is many times the next, and rounding down would give a far too long step.
        return _op("subtract", apply("where", _op("less", code, 4), integer(4), code), 128), peak
    return apply("where", apply("less", share, real(0)), apply("negate", code), code), peak


def without_subnormals(value: Node, stored_as: Format) -> Node:
    """Zero below the smallest normal number: a moment that decays that far slows every later step."""
    smallest = 2.0**-1022 if stored_as == "float64" else 2.0**-126
    return apply("where", apply("less", apply("abs", value), real(smallest)), real(0), value)


def noise(step: Node, stream: int) -> Node:
    """16 random bits that depend on the step, the element's position and `stream` alone."""
    mixed = _hash(_op("add", POSITION, _hash(apply("to_integer", step))))
    return _high_bits(_op("multiply", mixed, pow(0x9E3779B1, stream, 2**32)) if stream else mixed, 16)


def _nudged(bits: Node, dropped: int, noise: Node | None) -> Node:
    """`bits`, raised so that dropping the low ones rounds."""
    if noise is None:
        ties_to_even = _op("and", _op("shift_right", bits, dropped), 1)
        nudge = _op("add", ties_to_even, 2 ** (dropped - 1) - 1)
    else:
        nudge = noise if dropped == 16 else _op("shift_right", noise, 16 - dropped)
    return _op("add", bits, nudge)


def _squared(x: Node) -> Node:
    return apply("multiply", x, x)


def _hash(x: Node) -> Node:
    """Multiply, xor-shift, multiply, with the constants of Wellons's lowbias32. Use the high bits."""
    x = _op("multiply", x, 0x7FEB352D)
    return _op("multiply", _op("xor", x, _high_bits(x, 17)), 0x846CA68B)


def _high_bits(x: Node, count: int) -> Node:
    return _op("and", _op("shift_right", x, 32 - count), 2**count - 1)


def _op(op: str, left: Node, right: Node | int) -> Node:
    return apply(op, left, right if isinstance(right, Node) else integer(right))
