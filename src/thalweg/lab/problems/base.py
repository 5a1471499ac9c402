"""What a comparison needs from a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from thalweg.lab.runs import Array, Job, Run
from thalweg.rules import RULES


class Objective(NamedTuple):
    """A problem as a solver sees it."""

    start: Array
    value_and_gradient: Callable[[Array], tuple[float, Array]]
    judged: Callable[[Array], float]
    hessian: Callable[[Array], Array] | None = None
    cost: int = 1
    """How many of a rule's gradients one of these is worth: the batches in the whole data."""


class Problem(ABC):
    """The class attributes are the defaults of a comparison on this kind of problem."""

    name: str
    variables: tuple[str, ...] = ()
    """Names for the axes, where there are one or two."""
    notes: Sequence[str] = ()
    """Sentences about the problem, shown under the results."""
    measure = "value"
    """What the judged number is called."""
    noisy = False
    """Whether a run depends on its seed."""
    minimum: float | None = None
    tolerance = 1e-6
    """The share of the possible fall that may be left at the target."""
    # Look-ahead Nesterov takes the same gradients as `nesterov`, so it would run the same race twice.
    methods: Sequence[str] = tuple(name for name in RULES if name != "nesterov_lookahead")
    steps = 500
    trials = 40
    seeds = 5
    checkpoints = 2000
    """About how many times the loss is judged in a run."""

    @abstractmethod
    def run(self, jobs: Sequence[Job], steps: int, record: bool) -> Iterator[Run]:
        """Make the runs, in any order. With `record`, also time them and keep their paths."""

    @abstractmethod
    def objective(self, seed: int) -> Objective: ...

    @abstractmethod
    def surface(self, points: Array) -> Array | None:
        """The judged loss at points [..., coordinate] like those of the paths, if that can be computed."""

    def describe(self) -> dict[str, Any]:
        """What to record about the problem, as plain data."""
        return {"name": self.name, "measure": self.measure, "noisy": self.noisy, "minimum": self.minimum}

    def path_note(self) -> str:
        """A sentence for a path that holds less than the whole point."""
        return ""
