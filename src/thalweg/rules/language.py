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
from typing import Any, Final, SupportsIndex, TypeAlias, get_args, get_type_hints

import numpy as np

from thalweg.rules.ops import Value
from thalweg.rules.options import FINITE, Interval

State: TypeAlias = Any
"""A rule's state, read and assigned by attribute: `s.m = 0.9 * s.m + g`."""

WEIGHTS: Final = "<weights>"
"""As a buffer's `start`: begin as a copy of the weights."""


@dataclass(frozen=True)
class Buffer:
    """State with a value for each element.

    It starts at a number, at the option that `start` names, or at `WEIGHTS`.
    A `wide` buffer is never stored in fewer bits than the rule computes in.
    """

    start: float | str = 0.0
    wide: bool = False


@dataclass(frozen=True)
class Scalar:
    """State with one value for each tensor."""

    start: float = 0.0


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
        if module != "__main__" and getattr(sys.modules.get(module), self.name, None) is self:
            return resolve_name, (f"{module}:{self.name}",)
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
        return w if self.readout is None else self.readout(w, s, **{**self.defaults, **options})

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
            for number in value if isinstance(value, tuple | list) else [value]:
                if isinstance(number, Real):
                    self.intervals[name].check(name, float(number))
        return {**self.defaults, **options}


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that helps someone who mistyped `name`."""
    close = get_close_matches(name, list(known), n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."


def rule(
    *, readout: Callable[..., Value] | None = None, **state: Buffer | Scalar
) -> Callable[[Callable[..., Value]], Rule]:
    """Declare `f(w, g, s, t, *, options)` as a rule with the given state; `t` counts from 1.

    `readout(w, s, **options)` gives the point to report, for a rule whose
    weights are only where the gradient is taken.
    """

    def declare(function: Callable[..., Value]) -> Rule:
        options = list(inspect.signature(function).parameters.values())[4:]
        for option in options:
            if option.default is option.empty:
                raise TypeError(f"{function.__name__}: the option {option.name!r} needs a default.")
        defaults = {option.name: option.default for option in options}
        return Rule(function.__name__, inspect.getdoc(function) or "", function, state, defaults, readout)

    return declare
