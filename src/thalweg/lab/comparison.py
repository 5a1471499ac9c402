"""Compare optimizers on one problem, each with the same budget to tune its learning rate."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from html import escape
from math import inf, isfinite
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any

from thalweg.lab import reporting, saving
from thalweg.lab.methods import as_methods
from thalweg.lab.problems import Problem, as_problem
from thalweg.lab.progress import progress_bar
from thalweg.lab.racing import Race, Settings
from thalweg.lab.results import Result, ranked
from thalweg.rules.language import suggest

if TYPE_CHECKING:
    from thalweg.diagnose import Diagnosis, Record
    from thalweg.lab.landscape import Landscape


@dataclass(eq=False, repr=False)
class Comparison:
    """The results, best first. Prints as a table; index it by rank or by a method's name."""

    problem: Problem
    settings: Settings
    results: list[Result]
    interrupted: bool = False
    unfinished: tuple[str, ...] = ()
    """The methods that had no result yet when the comparison was interrupted."""

    def __repr__(self) -> str:
        return reporting.as_text(self)

    def _repr_html_(self) -> str:
        style = "width:100%;height:900px;border:0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.to_html())}"></iframe>'

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __getitem__(self, key: str | int) -> Result:
        if not isinstance(key, str):
            return self.results[key]
        named = {result.name: result for result in self.results}
        if key not in named:
            raise KeyError(f"The comparison has no method {key!r}. {suggest(key, named)}")
        return named[key]

    @property
    def target(self) -> float:
        return self.results[0].standard.target

    @cached_property
    def landscape(self) -> "Landscape":
        """The paths and the surface under them, in at most two dimensions."""
        from thalweg.lab.landscape import survey

        return survey(self.problem, self.results)

    @cached_property
    def diagnoses(self) -> "dict[str, Diagnosis]":
        """For each method that lost, what went wrong, with the advice tried on a replay."""
        from thalweg.lab.explaining import explain

        return explain(self)

    def record(self, name: str) -> "Record":
        """One method's path as the record that `thalweg.watch` makes."""
        from thalweg.lab.explaining import record_of

        return record_of(self, self[name])

    def rerun(self, name: str, **settings: Any) -> Result:
        """Run one method again with changed settings, on the same seeds and for the same target.

        It keeps its learning rate unless `lr` is given; `lr=None` tunes it anew.
        """
        before = self[name]
        merged = {**before.method.settings, "lr": before.lr, **settings}
        if merged["lr"] is None:
            del merged["lr"]
        race = Race(self.problem, [replace(before.method, settings=merged)], self.settings, before.standard)
        race.run()
        return race.results()[0]

    def to_dict(self) -> dict[str, Any]:
        """Every result, setting and seed, as data that JSON can hold."""
        return reporting.as_dict(self)

    def to_html(self) -> str:
        """One page that works offline."""
        from thalweg.lab.page.comparison_page import comparison_page

        return comparison_page(self)

    def save(self, path: str | PathLike[str]) -> None:
        """Write .html, .png, .svg, .pdf, .gif, .json, .csv or .txt, by the name's extension."""
        saving.save(self, path)


def compare(
    problem: Any,
    start: Any = None,
    methods: Any = None,
    *,
    steps: int | None = None,
    trials: int | None = None,
    rates: Sequence[float] | None = None,
    target: float | str | None = None,
    seeds: int | None = None,
    seed: int = 0,
    gradient: Callable[..., Any] | None = None,
    loss: Callable[..., Any] | None = None,
    batches: Iterable[Any] | None = None,
    held_out: Iterable[Any] | None = None,
    progress: bool | None = None,
) -> Comparison:
    """Tune each method's learning rate on `problem`, and rank the methods.

    Args:
        problem: a formula, a built-in's name, a function of a vector (with `gradient` if known),
            or a torch model with `loss`, `batches` and, if there are any, `held_out` batches.
            Or a data file, or a fit of one, to race on its linear or logistic model.
        start: where a formula or a function begins.
        methods: names such as "adam", "adam(eps=1e-6)" or "bfgs", rules, torch optimizer classes, or
            pairs (method, settings). A mapping gives them labels. One with an `lr` is not tuned.
        steps: the gradients that one run may take.
        trials: the learning rates that each method may try.
        rates: the rates to try first. Unless `trials` is larger, no others are tried.
        target: the value to reach; by default, nearly the best that any method finds.
            For a data file, a string here is the column to predict.
        seeds: how many runs make one trial of a noisy problem. `seed` is the first, and splits a file's rows.
        progress: whether to show a bar; by default, after two seconds. Ctrl-C returns what has finished.

    >>> compare("x^2 + 10y^2", (-200, 120), ["sgd(lr=0.08)"])["sgd(lr=0.08)"].steps
    36.0
    """
    column, target = (target, None) if isinstance(target, str) else (None, target)
    seed = _count("seed", seed, 0, 0)
    posed = as_problem(problem, start, gradient, column, seed, loss=loss, batches=batches, held_out=held_out)
    chosen = as_methods(posed.methods if methods is None else methods)
    if not chosen:
        raise ValueError("methods is empty. Name at least one, or leave it out for the usual ones.")
    race = Race(posed, chosen, _settings(posed, steps, trials, rates, target, seeds, seed))
    interrupted = False
    try:
        with progress_bar(race.run_count, progress) as advance:
            race.run(advance)
    except KeyboardInterrupt:
        interrupted = True
        if not race.results():
            raise
    results = ranked(race.results())
    finished = {result.name for result in results}
    unfinished = tuple(method.name for method in chosen if method.name not in finished)
    return Comparison(posed, race.settings, results, interrupted, unfinished)


_MOST_STEPS = 10_000_000


def _settings(
    problem: Problem,
    steps: int | None,
    trials: int | None,
    rates: Sequence[float] | None,
    target: float | None,
    seeds: int | None,
    seed: int,
) -> Settings:
    grid = None if rates is None else tuple(sorted({float(rate) for rate in rates}))
    if grid is not None and not (grid and all(0 < rate < inf for rate in grid)):
        raise ValueError(f"rates must be numbers above 0, not {rates!r}.")
    if target is not None and not isfinite(target):
        raise ValueError(f"target must be a finite number, not {target!r}.")
    steps = _count("steps", steps, problem.steps)
    if steps > _MOST_STEPS:
        raise ValueError(f"steps must be at most {_MOST_STEPS:,}, not {steps:,}.")
    trials = _count("trials", trials, len(grid) if grid else problem.trials, len(grid) if grid else 1)
    count = _count("seeds", seeds, problem.seeds)
    if not problem.noisy:
        return Settings(steps, trials, grid, target, (seed,), (seed,))
    drawn = tuple(range(seed, seed + 2 * count))
    return Settings(steps, trials, grid, target, drawn[:count], drawn[count:])


def _count(name: str, given: Any, default: int, least: int = 1) -> int:
    if given is None:
        return default
    if not isinstance(given, Integral) or int(given) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {given!r}.")
    return int(given)
