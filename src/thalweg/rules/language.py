"""What a rule is: a function of the weights, the gradient, its state and the step number."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from numbers import Real
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any, Final, Literal, Never, SupportsIndex, TypeAlias, get_args, get_type_hints

import numpy as np

from thalweg.rules.ops import Value
from thalweg.rules.options import FINITE, Interval

State: TypeAlias = Any
"""A rule's state, read and assigned by attribute: `s.m = 0.9 * s.m + g`."""

WEIGHTS: Final = "<weights>"
"""As a buffer's `start`: begin as a copy of the weights."""

# The keys under which an optimizer keeps what it adds to any rule.
_RESERVED = (
    "step",
    "ema",
    "train_weights",
    "params",
    "maximize",
    "max_grad_norm",
    "ema_decay",
    "state_dtype",
    "stochastic_rounding",
    "foreach",
    "fused",
    "capturable",
    "differentiable",
)


@dataclass(frozen=True)
class Buffer:
    """State with a value for each element.

    It starts at a number, at the option that `start` names, or at `WEIGHTS`.
    A `wide` buffer is never stored in fewer bits than the rule computes in. `eight_bit` allows 8-bit
    storage: "signed" for an average of gradients, "squares" for an average of their squares.
    """

    start: float | str = 0.0
    wide: bool = False
    eight_bit: Literal["signed", "squares"] | None = None

    def __post_init__(self) -> None:
        if self.eight_bit not in (None, "signed", "squares"):
            raise ValueError(
                f'Invalid eight_bit: {self.eight_bit!r}. It must be "signed", "squares" or None.'
            )


@dataclass(frozen=True)
class Scalar:
    """State with one value for each tensor. It starts at a number, or at the option that `start` names.

    Under torch it is stored in float32 as torch's own is, or in float64 if it is `wide`.
    """

    start: float | str = 0.0
    wide: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Rule:
    """An update formula with its declared state. Calling it on NumPy arrays returns the new weights."""

    name: str
    doc: str
    function: Callable[..., Value]
    state: Mapping[str, Buffer | Scalar]
    defaults: Mapping[str, Any]
    readout: Callable[..., Value] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.doc)

    def __repr__(self) -> str:
        return f"<rule {self.name}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # The rule has taken its function's name, so pickle could not find the function.
        module = self.function.__module__
        if getattr(sys.modules.get(module), self.name, None) is self:
            if module != "__main__":
                return resolve_name, (f"{module}:{self.name}",)
            # A worker process has another __main__, so it needs the whole rule. This is the function's path.
            self.function.__qualname__ = f"{self.name}.function"
        return super().__reduce_ex__(protocol)

    def __call__(self, w: Value, g: Value, s: State, t: Value, **options: Any) -> Value:
        return self.function(w, g, s, t, **{**self.defaults, **options})

    def start(self, w: Value, **options: Any) -> State:
        """The state before the first step, for calling the rule directly."""
        named = {**self.defaults, **options, WEIGHTS: w}
        state = SimpleNamespace()
        for name, declared in self.state.items():
            value = named[declared.start] if isinstance(declared.start, str) else declared.start
            setattr(state, name, np.zeros_like(w) + value if isinstance(declared, Buffer) else value)
        return state

    def report(self, w: Value, s: State, **options: Any) -> Value:
        """The point to show and to evaluate: the weights, unless the rule has a readout."""
        # The product is a copy, for a readout that works in place.
        return w if self.readout is None else self.readout(1 * w, s, **{**self.defaults, **options})

    def variant(self, name: str, doc: str, **defaults: Any) -> "Rule":
        """The same formula under another name, with other defaults."""
        return replace(self, name=name, doc=inspect.cleandoc(doc), defaults=self.settle(defaults))

    @cached_property
    def intervals(self) -> dict[str, Interval]:
        """For each option, the numbers that it may hold."""
        hints = get_type_hints(self.function, include_extras=True)
        return {
            name: next((note for note in get_args(hints.get(name)) if isinstance(note, Interval)), FINITE)
            for name in self.defaults
        }

    def settle(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """The defaults with `options` laid over them. An unknown name or a bad number is an error."""
        for name, value in options.items():
            if name not in self.defaults:
                raise ValueError(f"{self.name} has no option {name!r}. {suggest(name, self.defaults)}")
            numbers = value if isinstance(value, tuple | list) else [value]
            self.intervals[name].check_order(name, numbers)
            for number in numbers:
                if isinstance(number, Real):
                    self.intervals[name].check(name, float(number))
        return {**self.defaults, **options}


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that helps someone who mistyped `name`."""
    close = get_close_matches(name, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def rule(
    *misplaced: Never, readout: Callable[..., Value] | None = None, **state: Buffer | Scalar
) -> Callable[[Callable[..., Value]], Rule]:
    """Declare `f(w, g, s, t, *, options)` as a rule with the given state; `t` counts from 1.

    `readout(w, s, **options)` gives the point to report, for a rule whose
    weights are only where the gradient is taken.
    """

    if misplaced:
        raise TypeError("Write @rule(), or name the state in the brackets: @rule(m=Buffer()).")

    def declare(function: Callable[..., Value]) -> Rule:
        defaults = _defaults(function)
        for name, declared in state.items():
            if not isinstance(declared, Buffer | Scalar):
                raise TypeError(f"{function.__name__}: declare the state {name!r} as Buffer() or Scalar().")
            if name in _RESERVED:
                raise TypeError(
                    f"{function.__name__}: the name {name!r} is reserved. Call the state otherwise."
                )
            if isinstance(declared, Scalar) and declared.start == WEIGHTS:
                raise TypeError(
                    f"{function.__name__}: {name!r} starts at the weights, so it must be a Buffer."
                )
            if isinstance(declared.start, str) and declared.start not in (WEIGHTS, *defaults):
                raise TypeError(
                    f"{function.__name__}: {name!r} starts at {declared.start!r}, which is no option."
                )
        return Rule(function.__name__, inspect.getdoc(function) or "", function, state, defaults, readout)

    return declare


def _defaults(function: Callable[..., Value]) -> dict[str, Any]:
    arguments = list(inspect.signature(function).parameters.values())
    if len(arguments) < 4 or any(each.default is not each.empty for each in arguments[:4]):
        raise TypeError(f"{function.__name__} must take (w, g, s, t) first, and then its options.")
    for option in arguments[4:]:
        if option.default is option.empty:
            raise TypeError(f"{function.__name__}: the option {option.name!r} needs a default.")
        if option.name in _RESERVED:
            raise TypeError(f"{function.__name__}: the name {option.name!r} is reserved. Call it otherwise.")
    return {
        option.name: tuple(option.default) if isinstance(option.default, list) else option.default
        for option in arguments[4:]
    }
