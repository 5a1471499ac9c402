"""`LogisticRegression`."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import qr
from scipy.special import log_softmax
from sklearn.exceptions import ConvergenceWarning

from thalweg.linear.arrays import Array
from thalweg.linear.base import Classifier, SparseCoefficients
from thalweg.linear.design import DenseDesign, make_design
from thalweg.linear.inputs import class_factors, encode, read_labels, read_weights
from thalweg.linear.logistic.loss import Loss
from thalweg.linear.logistic.newton import Outcome, descend
from thalweg.linear.logistic.problem import Problem
from thalweg.linear.logistic.quasi_newton import approach
from thalweg.linear.logistic.smooth_step import SmoothStep
from thalweg.linear.logistic.sparse_step import SparseStep
from thalweg.linear.parameters import COMMON, NONE, SHARE, either, lacking, number, one_of
from thalweg.linear.penalty import Penalty

_SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
# Beyond this C, a penalty is usually meant as none.
_NOMINAL_C = 1e5
# Beyond this cancellation, the Hessian of several classes hides some of what is left to gain.
_BLINDING = 5e4

_TROUBLE = {
    "cancelling": "Logistic regression may not have converged, because large columns nearly cancel, as two "
    "raw timestamps do. Replace one of them by their difference, or use l1_ratio=0.",
    "separable": "The classes are separable: the model can fit every row perfectly, so the size of the "
    "coefficients is set by the lack of a penalty and not by the data. Lower C to get meaningful ones.",
    "flat": "The classes are partly separable: some rows can be fitted perfectly, so some coefficients "
    "grow without limit. Lower C, or look for a rare category that gives the class away.",
    "stuck": "Logistic regression did not converge: rounding stops it. Look for extreme values in X.",
    "max_iter": "Logistic regression did not converge in max_iter={max_iter} steps. Raise max_iter.",
}


@dataclass(eq=False, repr=False)
class LogisticRegression(SparseCoefficients, Classifier):
    """Minimises C Σ log-loss + l1_ratio |w|₁ + (1 - l1_ratio) |w|² / 2; multinomial beyond two classes.

    `C=math.inf` means no penalty. The columns need no scaling, and every solver takes every penalty.

    >>> model = LogisticRegression().fit([[1e6], [2e6], [3e6], [4e6]], ["no", "yes", "no", "yes"])
    >>> model.predict([[0.0], [5e6]]).tolist()
    ['no', 'yes']
    """

    _allowed: ClassVar = {
        **COMMON,
        "penalty": one_of("deprecated", "l1", "l2", "elasticnet", None),
        "C": number(lambda value: value > 0, "a number above 0, or infinity"),
        "l1_ratio": either(SHARE, NONE),
        "solver": one_of(*_SOLVERS),
        "intercept_scaling": lacking(1, "The intercept is never penalised, so it needs no scaling."),
    }

    penalty: str | None = "deprecated"
    _: KW_ONLY
    C: float = 1.0
    l1_ratio: float | None = 0.0
    dual: bool = False
    tol: float = 1e-4
    fit_intercept: bool = True
    intercept_scaling: float = 1
    class_weight: Any = None
    random_state: Any = None
    solver: str = "auto"
    max_iter: int = 100
    verbose: int = 0
    warm_start: bool = False
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        X = self._begin(X)
        classes, codes = encode(read_labels(y, X.shape[0]))
        weights = read_weights(sample_weight, len(codes))
        if (by_class := class_factors(self.class_weight, classes, codes, weights)) is not None:
            weights = read_weights(by_class[codes] * (1.0 if weights is None else weights), len(codes))
        design = make_design(X, weights, self.fit_intercept)
        loss = Loss(codes, len(classes), design.weights)
        if np.count_nonzero(loss.class_shares) < 2:
            raise ValueError("A classifier needs at least 2 classes, but only one class has any weight.")
        C = math.inf if self.penalty is None else self.C
        l1_ratio = {"l1": 1.0, "l2": 0.0}.get(str(self.penalty), self.l1_ratio or 0.0)
        problem = Problem(design, loss, Penalty.mixed(1 / (C * design.total_weight), l1_ratio))

        parameters = self._start(problem)
        count, outcome = self._solve(problem, parameters)
        if C >= _NOMINAL_C and outcome != "max_iter" and loss.margins(problem.scores(parameters)).min() > 0:
            outcome = "separable"
        is_joint = loss.outputs > 1 and l1_ratio > 0 and outcome in ("converged", "max_iter")
        if is_joint and problem.cancellation(parameters, problem.scores(parameters)) > _BLINDING:
            outcome = "cancelling"
        if outcome != "converged":
            warnings.warn(_TROUBLE[outcome].format(max_iter=self.max_iter), ConvergenceWarning, stacklevel=2)

        intercept = parameters[:, -1] - parameters[:, :-1] @ design.offset
        self._keep(parameters[:, :-1], intercept - (intercept.mean() if loss.outputs > 1 else 0), X.dtype)
        self.classes_, self.n_iter_ = classes, np.array([count], np.int32)
        return self

    def _start(self, problem: Problem) -> Array:
        design, outputs = problem.design, problem.loss.outputs
        parameters = np.zeros((outputs, design.features + 1))
        if (coef := self._warm_coef(outputs)) is not None:
            parameters[:, :-1] = coef * (design.variance > 0)
            parameters[:, -1] = (self.intercept_ + coef @ design.offset) * design.centred
            # A start from other data can be so wrong that the loss has no curvature there.
            if problem.loss.at(problem.scores(parameters)).value <= math.log(outputs + 1):
                return parameters
            parameters[:] = 0
        parameters[:, -1] = problem.loss.best_constant() * design.centred
        return parameters

    def _solve(self, problem: Problem, parameters: Array) -> tuple[int, Outcome]:
        design = problem.design
        if problem.penalty.l1 == 0 and isinstance(design, DenseDesign) and design.features > 2 * design.rows:
            return self._solve_in_row_space(problem, parameters)
        # A coefficient that grows without limit can gain next to nothing, and shows only once all else rests.
        tol = self.tol if any(problem.penalty) else 0.0
        method = SparseStep if problem.penalty.l1 else SmoothStep
        quasi_newton = self.solver == "lbfgs" and problem.penalty.l1 == 0
        earlier = approach(problem, parameters, self.tol, self.max_iter // 2) if quasi_newton else 0
        count, outcome = descend(problem, parameters, method, tol, self.max_iter - earlier)
        return earlier + count, outcome

    def _solve_in_row_space(self, problem: Problem, parameters: Array) -> tuple[int, Outcome]:
        """Under an L2 penalty the solution is a combination of the rows, so a wide X shrinks to a square."""
        design = problem.design
        centred = np.subtract(design.X, design.mean, order="C").T
        basis, triangle = qr(centred, mode="economic", overwrite_a=True, check_finite=False)
        square = make_design(triangle.T, design.weights, design.centred)
        reduced = np.column_stack([parameters[:, :-1] @ basis, parameters[:, -1]])
        result = self._solve(replace(problem, design=square), reduced)
        parameters[:, :-1] = reduced[:, :-1] @ basis.T
        parameters[:, -1] = reduced[:, -1] - reduced[:, :-1] @ square.offset
        return result

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of each class's probability, for each row."""
        scores = self._scores(X)
        both = np.column_stack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores
        return np.asarray(log_softmax(both, axis=1))

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, for each row."""
        return np.asarray(np.exp(self.predict_log_proba(X)))
