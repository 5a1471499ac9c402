"""Read `param_groups`: check every setting, and keep the launches' tables of options up to date."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress, count
from numbers import Real
from operator import is_not
from typing import Any, Final, TypeAlias, get_args

import torch

from thalweg.kernels.rows import Launch
from thalweg.plan.trace import AROUND, Option, Trace, is_switch, numbers_in, trace
from thalweg.rules import Rule
from thalweg.rules.options import Fraction, Interval, PositiveLimit

Group: TypeAlias = dict[str, Any]

EXTRAS: Final[Mapping[str, Any]] = {
    "max_grad_norm": None,
    "ema_decay": None,
    "stochastic_rounding": True,
    "state_dtype": None,
}
"""What every class takes beyond torch's arguments. A group holds only those that were set."""

_AROUND_INTERVALS: dict[str, Interval] = {
    "max_grad_norm": get_args(PositiveLimit)[1],
    "ema_decay": get_args(Fraction)[1],
}
_STATE_DTYPES = (None, torch.float32, torch.bfloat16, torch.int8)


def read_options(rule: Rule, group: Group, required: Collection[str] = ()) -> dict[str, Any]:
    """The group's checked options for `trace`. Numbers are floats, or tensors that are on a GPU."""
    for name in required:
        if name not in group:
            raise ValueError(f"A parameter group has no {name!r}. Was it loaded from another optimizer?")
    if group.get("state_dtype") not in _STATE_DTYPES:
        raise ValueError(f"Invalid state_dtype: {group['state_dtype']!r}. It must be one of {_STATE_DTYPES}.")
    return {name: _read(rule, name, group[name]) for name in (*rule.defaults, *AROUND) if name in group}


def _read(rule: Rule, name: str, value: Any) -> Any:
    if type(value) is not float:
        # As in torch, 1 may stand for True, and False for 0.
        default = rule.defaults.get(name, AROUND.get(name))
        if isinstance(default, bool):
            return value if isinstance(value, str) else bool(value)
        if is_switch(value) and not (isinstance(value, bool) and isinstance(default, int | float)):
            return value
        if isinstance(value, tuple | list):
            numbers = tuple(_read(rule, name, each) for each in value)
            _interval(rule, name).check_order(name, numbers)
            return numbers
        if isinstance(value, torch.Tensor):
            if value.numel() != 1:
                raise ValueError(f"Invalid {name}: a tensor must have one element, not {value.numel()}.")
            if not value.is_cpu:
                return value
            value = value.item()
        elif getattr(value, "ndim", None) == 1:
            return _read(rule, name, value.tolist())
        elif getattr(value, "ndim", None) == 0:
            value = value.item()
        if not isinstance(value, Real):
            raise ValueError(f"Invalid {name}: {value!r}. It must be a number.")
        value = float(value)
    _interval(rule, name).check(name, value)
    return value


def _interval(rule: Rule, name: str) -> Interval:
    return rule.intervals.get(name) or _AROUND_INTERVALS[name]


class Settings:
    """The settings of all groups, as last read."""

    def __init__(self, rule: Rule, groups: Sequence[Group], required: Collection[str]) -> None:
        self._rule = rule
        self.options = [read_options(rule, group, required) for group in groups]
        self.traces: list[Trace] = [trace(rule, options) for options in self.options]
        self.clips = any(options.get("max_grad_norm") is not None for options in self.options)
        self._require_one_limit()
        self._places = [(index, name) for index, group in enumerate(groups) for name in group]
        self._values = list(chain.from_iterable(map(dict.values, groups)))
        self._editable = [
            position for position in range(len(self._values)) if self._may_change_in_place(position)
        ]
        self._cells: defaultdict[tuple[int, Option], list[tuple[Launch, int, int]]] = defaultdict(list)

    def connect(self, launch: Launch, groups: Sequence[int]) -> None:
        """Fill the launch's table, whose lines stand for `groups`, now and whenever a number changes."""
        columns = launch.plan.options
        for line, group in enumerate(groups):
            for option, value in numbers_in({**self._rule.defaults, **self.options[group]}):
                if option in columns:
                    launch.set_option(line, columns.index(option), value)
                    self._cells[group, option].append((launch, line, columns.index(option)))

    def refresh(self, groups: Sequence[Group]) -> bool:
        """Take in new numbers. False if more than numbers changed, so that the plans may differ."""
        values = list(chain.from_iterable(map(dict.values, groups)))
        if len(values) != len(self._values) or len(groups) != len(self.options):
            return False
        for position in (*compress(count(), map(is_not, values, self._values)), *self._editable):
            index, name = self._places[position]
            value = values[position]
            if groups[index].get(name, self) is not value or not self._take(index, name, value):
                return False
            self._values[position] = value
            if type(value) is not float and self._may_change_in_place(position) != (
                position in self._editable
            ):
                return False
        return True

    def _take(self, group: int, name: str, value: Any) -> bool:
        options = self.options[group]
        if name not in options:
            return name not in EXTRAS and name != "differentiable"
        old, new = options[name], _read(self._rule, name, value)
        numbers: list[tuple[Option, Any]]
        if type(old) is float and type(new) is float and name != "max_grad_norm":
            numbers = [((name, None), new)]
        else:
            numbers = list(numbers_in({name: new}))
            if not numbers or [option for option, _ in numbers] != [
                option for option, _ in numbers_in({name: old})
            ]:
                return False
        assumptions = self.traces[group].assumptions
        for option, number in numbers:
            if option in assumptions and assumptions[option] != (type(number) is not float or number != 0):
                return False
            for launch, line, column in self._cells.get((group, option), ()):
                launch.set_option(line, column, number)
        options[name] = new
        return name != "max_grad_norm" or self._has_one_limit()

    def _may_change_in_place(self, position: int) -> bool:
        (group, name), value = self._places[position], self._values[position]
        parts = value if type(value) is tuple else [value]
        return name in self.options[group] and not all(
            is_switch(part) or isinstance(part, Real) for part in parts
        )

    def _has_one_limit(self) -> bool:
        return len({options.get("max_grad_norm") for options in self.options}) <= 1

    def _require_one_limit(self) -> None:
        if not self._has_one_limit():
            raise ValueError("max_grad_norm limits the norm over all groups, so it must be the same in each.")
