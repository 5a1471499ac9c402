"""Problems whose loss and gradient are NumPy functions of many points at once."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from thalweg.lab.problems.base import Objective, Problem
from thalweg.lab.runs import Array, Job, Run, checkpoints
from thalweg.lab.sweeping import sweep


class ArrayProblem(Problem):
    """A new kind sets `name` and `start`, and defines `values` and `gradients`.

    One with mini-batches also sets `noisy`, and overrides `objective` to give solvers the whole data.
    """

    start: Array
    is_vectorised = True
    """Whether many points cost little more than one. If not, each run is made and reported by itself."""

    @abstractmethod
    def values(self, points: Array) -> Array:
        """The loss to judge by, held out if possible, for points [row, variable]."""

    @abstractmethod
    def gradients(self, points: Array, random: np.random.Generator) -> Array:
        """One step's gradient for each row. Every row must meet the same noise or mini-batch."""

    def surface(self, points: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.values(points.reshape(-1, points.shape[-1])).reshape(points.shape[:-1])

    def objective(self, seed: int) -> Objective:
        random = np.random.default_rng(seed)

        def value(point: Array) -> float:
            return float(self.values(point[None])[0])

        return Objective(self.start, lambda x: (value(x), self.gradients(x[None], random)[0]), value)

    def run(self, jobs: Sequence[Job], steps: int, record: bool) -> Iterator[Run]:
        marks = checkpoints(steps, self.checkpoints)
        rules = sorted((job for job in jobs if job.method.kind == "rule"), key=lambda job: job.seed)
        for _, same_seed in groupby(rules, lambda job: job.seed):
            together = list(same_seed)
            # A run can be timed only when it is alone.
            for group in [[job] for job in together] if record or not self.is_vectorised else [together]:
                yield from sweep(self, group, marks, record)
        for job in jobs:
            if job.method.kind == "solver":
                from thalweg.lab.solving import solve

                # A first, short run keeps compiling and loading out of the time.
                solve(self.objective(job.seed), job, min(steps, 25))
                yield solve(self.objective(job.seed), job, steps)
            elif job.method.kind == "torch":
                from thalweg.lab.training import train_on_arrays

                yield train_on_arrays(self, job, marks, record)
