"""What `SGDRegressor` and `SGDClassifier` share."""

import warnings
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from thalweg.linear.arrays import Array, Matrix
from thalweg.linear.base import Classifier, LinearModel, SparseCoefficients
from thalweg.linear.design import make_design
from thalweg.linear.parameters import (
    COMMON,
    COUNT,
    NONE,
    POSITIVE,
    SHARE,
    SIZE,
    SWITCH,
    Allowed,
    either,
    lacking,
    one_of,
)
from thalweg.linear.stochastic import rates
from thalweg.linear.stochastic.scaling import Moments
from thalweg.linear.stochastic.trainer import Memory, Trainer
from thalweg.rules import Rule


@dataclass(eq=False, repr=False, kw_only=True)
class Stochastic(SparseCoefficients, LinearModel):
    _allowed: ClassVar[Mapping[str, Allowed]] = {
        **COMMON,
        "penalty": one_of("l2", "l1", "elasticnet", None),
        "l1_ratio": either(SHARE, NONE),
        "tol": either(SIZE, NONE),
        "learning_rate": either(one_of(*rates.NAMES), Allowed(callable, "a schedule")),
        "eta0": either(POSITIVE, one_of("auto")),
        "batch_size": either(COUNT, NONE),
        "rescale": SWITCH,
        "rule": Allowed(lambda value: isinstance(value, str | Rule), "a rule, or the name of a built-in one"),
        "rule_options": either(Allowed(lambda value: isinstance(value, Mapping), "a dict"), NONE),
        "average": lacking(False, "The default schedule lowers the rate, which removes the same noise."),
        "early_stopping": lacking(False, "Call partial_fit in a loop, and score held-out rows."),
    }

    loss: str = field(kw_only=False)
    power_t: float
    penalty: str | None = "l2"
    alpha: float = 1e-4
    l1_ratio: float | None = 0.15
    fit_intercept: bool = True
    max_iter: int = 1000
    tol: float | None = 1e-3
    shuffle: bool = True
    verbose: int = 0
    epsilon: float = 0.1
    random_state: Any = None
    learning_rate: Any = "auto"
    eta0: float | str = "auto"
    early_stopping: bool = False
    validation_fraction: float = 0.1
    n_iter_no_change: int = 5
    warm_start: bool = False
    average: bool = False
    rule: Rule | str = "sgd"
    rule_options: Mapping[str, Any] | None = None
    batch_size: int | None = 1
    rescale: bool = True

    def _fresh_memory(self) -> Memory:
        given = self.random_state
        seed = given if isinstance(given, Integral) else check_random_state(given).randint(2**31 - 1)
        # Each epoch adds its number, so neighbouring seeds are spread apart.
        return Memory(int(seed) * 1_000_003 % 2**62)

    def _resume(self, X: Any) -> tuple[Matrix, Memory]:
        if hasattr(self, "_memory"):
            return self._begin(X, reset=False), self._memory
        return self._begin(X), self._fresh_memory()

    def _prepare(
        self, memory: Memory, X: Matrix, weights: Array | None, y: Array
    ) -> tuple[Trainer, Array, Memory]:
        """A trainer, the rows' factors, and the memory with these rows in it. `y` may be class codes."""
        design = make_design(X if issparse(X) else np.ascontiguousarray(X), weights, self.fit_intercept)
        columns = Moments.of_columns(design).after(memory.columns)
        target = None if isinstance(self, Classifier) else Moments.of_target(design, y).after(memory.target)
        memory = replace(memory, rows=memory.rows + design.rows, columns=columns, target=target)
        factors = design.weights * (design.total_weight * memory.rows / columns.weight)
        return Trainer(self, design, y, columns, target), factors, memory

    def _fit(
        self, trainer: Trainer, memory: Memory, outputs: list[tuple[Array, Array]], coef: Any, intercept: Any
    ) -> tuple[Array, Array]:
        """Fit a model to each pair of a target and row factors, from the given start if there is one."""
        if coef is not None:
            coef = self._as_start(coef, len(outputs), "coef_init")
        elif (coef := self._warm_coef(len(outputs))) is not None and intercept is None:
            intercept = self.intercept_
        self._restart(trainer, memory, len(outputs), coef, intercept)
        outcomes, weights = [], []
        for state, (y, factors) in zip(memory.states, outputs, strict=True):
            outcomes.append(trainer.converge(state, y, factors, memory.seed))
            if trouble := outcomes[-1].trouble:
                warnings.warn(f"SGD did not converge: {trouble}", ConvergenceWarning, stacklevel=3)
            weights.append(trainer.prune(trainer.rule.report(state), y, factors))
        self.n_iter_ = max(outcome.epochs for outcome in outcomes)
        self.n_newton_steps_ = max(outcome.newton_steps for outcome in outcomes)
        memory.steps = self.n_iter_ * trainer.steps_per_epoch
        return self._report(trainer, memory, weights)

    def _partial_fit(
        self, trainer: Trainer, memory: Memory, outputs: list[tuple[Array, Array]]
    ) -> tuple[Array, Array]:
        if not hasattr(self, "coef_"):
            self._restart(trainer, memory, len(outputs), None, None)
        elif memory.source != trainer.rule.source or self._was_edited(memory):
            self._restart(
                trainer,
                memory,
                len(outputs),
                self._as_start(self.coef_, len(outputs), "coef_"),
                self.intercept_,
            )
        else:
            memory.states = deepcopy(memory.states)  # A call that diverges leaves the model as it was.
        for state, (y, factors) in zip(memory.states, outputs, strict=True):
            trainer.continue_stream(state, y, factors, memory.seed, memory.steps)
        self.n_iter_, self.n_newton_steps_ = 1, 0
        memory.steps += trainer.steps_per_epoch
        return self._report(trainer, memory, map(trainer.rule.report, memory.states))

    def _was_edited(self, memory: Memory) -> bool:
        return memory.reported is None or not all(
            map(np.array_equal, memory.reported, (self.coef_, self.intercept_))
        )

    def _restart(
        self, trainer: Trainer, memory: Memory, count: int, coef: Array | None, intercept: Any
    ) -> None:
        weights = np.zeros((count, self.n_features_in_ + 1))
        if coef is not None or intercept is not None:
            if np.size(intercept) != count and intercept is not None:
                raise ValueError(
                    f"intercept_init has {np.size(intercept)} entries, but the model has {count}."
                )
            intercepts = np.zeros(count) if intercept is None else np.ravel(intercept) * self.fit_intercept
            weights = np.array(
                list(map(trainer.variables.from_model, weights[:, :-1] if coef is None else coef, intercepts))
            )
        memory.source, memory.states = trainer.rule.source, list(map(trainer.start, weights))

    def _report(self, trainer: Trainer, memory: Memory, weights: Iterable[Array]) -> tuple[Array, Array]:
        self._memory = memory
        self.t_ = float(memory.steps + 1)
        return trainer.variables.to_model(np.array(list(weights)))

    def _keep(self, coef: Array, intercept: Any, dtype: Any) -> None:
        super()._keep(coef, intercept, dtype)
        self._memory.reported = (self.coef_.copy(), self.intercept_.copy())
