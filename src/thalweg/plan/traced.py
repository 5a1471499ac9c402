"""The stand-in for an array that records what a rule does with it."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from thalweg.plan.graph import Node, apply, real

_ON_FLAGS = ("both", "either", "not")
_NUMPY_NAMES = {"absolute": "abs", "negative": "negate"}
_NUMPY_HAS_TOO = {
    "add",
    "subtract",
    "multiply",
    "divide",
    "power",
    "less",
    "less_equal",
    "equal",
    "not_equal",
}
_NUMPY_HAS_TOO |= {"abs", "negate", "sqrt", "exp", "log", "maximum", "minimum"}
_ADVICE = (
    "Use arithmetic, abs, and thalweg.ops: sqrt, exp, log, maximum, minimum, clamp, sign, where, total, norm."
)


def as_node(value: Any) -> Node:
    if isinstance(value, Traced):
        return value.node
    if isinstance(value, Real | np.bool_) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return real(float(value))
    raise TypeError(f"A rule can compute with its arguments and with numbers, not with {value!r}.")


def as_real(value: Any) -> Node:
    node = as_node(value)
    return apply("where", node, real(1), real(0)) if node.kind == "flag" else node


def _as_flag(value: Any) -> Node:
    node = as_node(value)
    return node if node.kind == "flag" else apply("not_equal", node, real(0))


def _forward(op: str) -> Callable[..., "Traced"]:
    return lambda *operands: Traced.record(op, *operands)


def _reflected(op: str) -> Callable[..., "Traced"]:
    return lambda right, left: Traced.record(op, left, right)


class Traced:
    """A value that is known only when the kernel runs."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @staticmethod
    def record(op: str, *operands: Any) -> "Traced":
        flags = len(operands) if op in _ON_FLAGS else 1 if op == "where" else 0
        args = [*map(_as_flag, operands[:flags]), *map(as_real, operands[flags:])]
        if op == "total" and not args[0].per_element:
            raise TypeError("total() and norm() need a value that differs from element to element.")
        return Traced(apply(op, *args))

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _forward("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _forward("divide"), _reflected("divide")
    __pow__, __rpow__ = _forward("power"), _reflected("power")
    __and__, __rand__ = _forward("both"), _reflected("both")
    __or__, __ror__ = _forward("either"), _reflected("either")
    __lt__, __gt__ = _forward("less"), _reflected("less")
    __le__, __ge__ = _forward("less_equal"), _reflected("less_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")  # type: ignore[assignment]
    __neg__, __abs__, __invert__ = _forward("negate"), _forward("abs"), _forward("not")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **extras: Any) -> "Traced":
        name = _NUMPY_NAMES.get(ufunc.__name__, ufunc.__name__)
        if name not in _NUMPY_HAS_TOO or method != "__call__" or extras:
            raise TypeError(f"np.{ufunc.__name__} is not among a rule's operations. {_ADVICE}")
        return Traced.record(name, *operands)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"A rule's values are not NumPy arrays. {_ADVICE}")

    @classmethod
    def __torch_function__(cls, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"A rule's values are not tensors. {_ADVICE}")

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A rule's values have no .{name}. {_ADVICE}")

    def __bool__(self) -> bool:
        raise TypeError(
            "`if`, `and`, `or`, `max` and `min` need an answer now, but this value is known only when the "
            "kernel runs. Use where(condition, a, b), & and |, maximum and minimum. "
            "`if option:` alone is allowed."
        )

    def __float__(self) -> NoReturn:
        raise TypeError(f"A rule cannot turn a value into a float, as `math` does. {_ADVICE}")


class TracedOption(Traced):
    """A numeric option. `if option:` is allowed, and makes the trace hold only while the answer does."""

    def __init__(self, node: Node, nonzero: bool, assumptions: dict[Any, bool]) -> None:
        super().__init__(node)
        self._nonzero = nonzero
        self._assumptions = assumptions

    def __bool__(self) -> bool:
        self._assumptions[self.node.label] = self._nonzero
        return self._nonzero
