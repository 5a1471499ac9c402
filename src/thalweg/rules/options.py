"""The values that an option may take, declared by its annotation in the rule."""

from dataclasses import dataclass
from math import inf
from typing import Annotated, Any, TypeAlias


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`, both included."""

    low: float
    high: float
    words: str

    def check(self, name: str, value: float) -> None:
        if not self.low <= value <= self.high:
            raise ValueError(f"Invalid {name}: {value}. It must be {self.words}.")


_LARGEST = 1.7976931348623157e308
_JUST_BELOW_ONE = 1 - 2**-53

FINITE = Interval(-_LARGEST, _LARGEST, "a finite number")

NonNegative: TypeAlias = Annotated[Any, Interval(0, _LARGEST, "finite and at least 0")]
Fraction: TypeAlias = Annotated[Any, Interval(0, 1, "between 0 and 1")]
Betas: TypeAlias = Annotated[Any, Interval(0, _JUST_BELOW_ONE, "at least 0 and below 1")]
Limit: TypeAlias = Annotated[Any, Interval(0, inf, "at least 0")]
PositiveLimit: TypeAlias = Annotated[Any, Interval(5e-324, inf, "above 0")]
