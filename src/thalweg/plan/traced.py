"""The stand-in for an array that records what a rule does with it."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn

import numpy as np

from thalweg.plan.graph import Node, apply, real, walk

_ON_FLAGS = ("both", "either", "not")
_ADVICE = (
    "Use arithmetic, abs, and thalweg.ops: sqrt, exp, log, maximum, minimum, clamp, sign, where, total, norm."
)


def as_node(value: Any) -> Node:
    if isinstance(value, Traced):
        if value.overwritten:
            raise TypeError(
                "A value was changed in place while a variable or a state still held it. "
                "Write `x = x - y` for `x -= y`, and likewise for the other operators."
            )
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


def _arithmetic(op: str) -> tuple[Callable[..., "Traced"], ...]:
    def in_place(left: "Traced", right: Any) -> "Traced":
        result = Traced.record(op, left, right)
        left.overwritten = left.node.per_element
        return result

    return _forward(op), _reflected(op), in_place


# NumPy's own numbers come this way too: `np.float64(2) > g` calls np.greater.
_UFUNCS: dict[np.ufunc, Callable[..., "Traced"]] = {
    **{each: _forward(each.__name__) for each in (np.add, np.subtract, np.multiply, np.divide, np.power)},
    **{each: _forward(each.__name__) for each in (np.less, np.less_equal, np.equal, np.not_equal)},
    **{each: _forward(each.__name__) for each in (np.sqrt, np.exp, np.log, np.maximum, np.minimum)},
    np.absolute: _forward("abs"),
    np.negative: _forward("negate"),
    np.greater: _reflected("less"),
    np.greater_equal: _reflected("less_equal"),
}


class Traced:
    """A value that is known only when the kernel runs."""

    overwritten = False
    """After `-=` and the like, an array's other names would hold the new value, and a stand-in's do not."""

    def __init__(self, node: Node) -> None:
        self.node = node

    @staticmethod
    def record(op: str, *operands: Any) -> "Traced":
        flags = len(operands) if op in _ON_FLAGS else 1 if op == "where" else 0
        args = [*map(_as_flag, operands[:flags]), *map(as_real, operands[flags:])]
        if op == "total" and not args[0].per_element:
            raise TypeError("total() and norm() need a value that differs from element to element.")
        return Traced(apply(op, *args))

    __add__, __radd__, __iadd__ = _arithmetic("add")
    __sub__, __rsub__, __isub__ = _arithmetic("subtract")
    __mul__, __rmul__, __imul__ = _arithmetic("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic("divide")
    __pow__, __rpow__, __ipow__ = _arithmetic("power")
    __and__, __rand__, __iand__ = _arithmetic("both")
    __or__, __ror__, __ior__ = _arithmetic("either")
    __lt__, __gt__ = _forward("less"), _reflected("less")
    __le__, __ge__ = _forward("less_equal"), _reflected("less_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")  # type: ignore[assignment]
    __neg__, __abs__ = _forward("negate"), _forward("abs")

    def __invert__(self) -> "Traced":
        # When the rule is called directly such a condition is a Python bool, and ~True is -2.
        if not any(node.per_element for node in walk([self.node])):
            raise TypeError("~ is for conditions on tensors. Turn the comparison round, as in t <= 5.")
        return self.record("not", self)

    def __pos__(self) -> "Traced":
        return self * 1

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **extras: Any) -> "Traced":
        if ufunc not in _UFUNCS or method != "__call__" or extras:
            raise TypeError(f"np.{ufunc.__name__} is not among a rule's operations. {_ADVICE}")
        return _UFUNCS[ufunc](*operands)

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
