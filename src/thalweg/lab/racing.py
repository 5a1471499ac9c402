"""Tune every method, then run each at its best rate."""

from bisect import insort
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from thalweg.lab.judging import Standard, set_standard
from thalweg.lab.methods import Method
from thalweg.lab.problems import Problem
from thalweg.lab.results import Result
from thalweg.lab.runs import Job, Run, Trial
from thalweg.lab.tuning import best_of, first_grid, next_rates, round_sizes

BOTTOMLESS_LR = 0.01
"""Where a larger rate always falls faster, tuning means nothing, so all methods share this one."""


@dataclass(frozen=True)
class Settings:
    """All that decides a comparison, besides its problem and its methods."""

    steps: int
    trials: int
    rates: tuple[float, ...] | None
    target: float | None
    tuning_seeds: tuple[int, ...]
    seeds: tuple[int, ...]
    """Those of the reported runs. Under noise they are fresh, so luck in tuning does not carry over."""


class Race:
    """Keeps each trial as it finishes, so that `results` is valid after an interruption."""

    def __init__(
        self,
        problem: Problem,
        methods: Sequence[Method],
        settings: Settings,
        standard: Standard | None = None,
    ) -> None:
        self.problem, self.settings, self._standard = problem, settings, standard
        self.tried: dict[Method, list[Trial]] = {method: [] for method in methods}
        self.reported: dict[Method, list[Trial]] = {method: [] for method in methods}
        self._tuned = [method for method in methods if method.is_tuned]

    @property
    def run_count(self) -> int:
        tuning = len(self._tuned) * self.settings.trials * len(self.settings.tuning_seeds)
        return tuning + len(self.tried) * len(self.settings.seeds)

    def run(self, on_run: Callable[[], None] = lambda: None) -> None:
        settings, tuned = self.settings, self._tuned
        # These go first, since what they reach may lower the target that the others are tuned for.
        untuned = {method: [method.settings.get("lr")] for method in self.tried if not method.is_tuned}
        self._try(untuned, True, on_run)
        first, *later = round_sizes(settings.trials, len(settings.rates) if settings.rates else None)
        grids = {method: settings.rates or first_grid(method.usual_lr, first) for method in tuned}
        self._try(grids, False, on_run)
        for count in later:
            standard = self.standard()
            self._try({each: next_rates(self.tried[each], standard, count) for each in tuned}, False, on_run)
        standard = self.standard()
        # The reported runs are judged by the standard that their rates were chosen for.
        self._standard = standard
        best = {
            each: BOTTOMLESS_LR if standard.is_bottomless else self._best(each, standard).lr for each in tuned
        }
        self._try({method: [lr] for method, lr in best.items()}, True, on_run)

    def standard(self) -> Standard:
        trials = [trial for table in (self.tried, self.reported) for own in table.values() for trial in own]
        return self._standard or set_standard(self.problem, trials, self.settings.target)

    def results(self) -> list[Result]:
        """One for each method that has finished a trial."""
        finished = [method for method in self.tried if self.tried[method] or self.reported[method]]
        if not finished:
            return []
        standard = self.standard()
        return [
            Result(each, (self.reported[each] or [self._best(each, standard)])[0], self.tried[each], standard)
            for each in finished
        ]

    def _best(self, method: Method, standard: Standard) -> Trial:
        return self.tried[method][best_of(self.tried[method], standard)]

    def _try(
        self, rates: Mapping[Method, Sequence[float | None]], report: bool, on_run: Callable[[], None]
    ) -> None:
        seeds = self.settings.seeds if report else self.settings.tuning_seeds
        table = self.reported if report else self.tried
        # Methods take turns, so that an interruption leaves them with equal shares.
        turns = [(turn, method, lr) for method, own in rates.items() for turn, lr in enumerate(own)]
        turns.sort(key=lambda each: each[0])
        jobs = [Job(method, lr, seed) for _, method, lr in turns for seed in seeds]
        waiting: dict[Job, list[Run]] = {}
        for run in self.problem.run(jobs, self.settings.steps, report) if jobs else ():
            method, lr, _ = run.job
            waiting.setdefault(run.job, []).append(run)
            siblings = [Job(method, lr, seed) for seed in seeds]
            if all(waiting.get(job) for job in siblings):
                trial = Trial([waiting[job].pop() for job in siblings], self.problem.noisy)
                insort(table[method], trial, key=lambda each: each.lr or 0.0)
            on_run()
