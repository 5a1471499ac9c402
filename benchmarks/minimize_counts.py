"""How many standard problems each method solves under default settings, and in how many evaluations.

python -m benchmarks.minimize_counts DATA [--details]

DATA is the folder that holds nist/nonlinear/*.dat. No clock is involved.
"""

import argparse
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy.optimize

import thalweg
from benchmarks.minimize_mgh_functions import PROBLEMS
from benchmarks.minimize_problems import SumOfSquares, nist_problems

# Each of ours, and the method of SciPy's that it replaces.
PEERS = {
    "newton": "trust-exact",
    "newton-cg": "Newton-CG",
    "bfgs": "BFGS",
    "dfp": "BFGS",
    "l-bfgs": "L-BFGS-B",
}
SCIPY_TOLERANCES = {
    "trust-exact": {"gtol": 1e-4},
    "Newton-CG": {"xtol": 1e-5},
    "BFGS": {"gtol": 1e-5},
    "L-BFGS-B": {"gtol": 1e-5, "ftol": 2.220446049250313e-09},
}
SECOND_ORDER = {"newton", "newton-cg", "trust-exact", "Newton-CG"}


@dataclass(frozen=True)
class Run:
    name: str
    value: float
    success: bool
    solved: bool
    false_success: bool
    evaluations: int
    message: str


def run(
    problem: SumOfSquares, start: np.ndarray, method: str, is_solved, derivatives=True, as_scipy=False
) -> Run:
    """One run, at default tolerances or SciPy's. Each call of the function or a derivative counts one."""
    calls = Counter()

    def counted(function):
        return lambda x: (calls.update([function]), function(x))[1]

    given = {"jac": counted(problem.gradient)} if derivatives else {}
    if derivatives and method in SECOND_ORDER:
        given["hess"] = counted(problem.hessian)
    if as_scipy and method in PEERS:
        given["options"] = SCIPY_TOLERANCES[PEERS[method]]
    minimize = scipy.optimize.minimize if method in PEERS.values() else thalweg.minimize
    with warnings.catch_warnings(action="ignore"):
        try:
            result = minimize(counted(problem.value), start, method=method, **given)
        except (ValueError, np.linalg.LinAlgError) as error:
            if minimize is thalweg.minimize:
                raise
            return Run(problem.name, np.nan, False, False, False, calls.total(), str(error))
        solved = is_solved(problem, result.fun)
        false_success = bool(result.success and not solved and not is_local_minimum(problem, result.x))
    return Run(problem.name, result.fun, result.success, solved, false_success, calls.total(), result.message)


def is_certified(problem: SumOfSquares, value: float) -> bool:
    """Six digits of NIST's sum of squares. The absolute part is for Lanczos1, whose sum is 1.4e-25."""
    return abs(value - problem.minima[0]) <= 1e-6 * problem.minima[0] + 1e-20


def is_published(problem: SumOfSquares, value: float) -> bool:
    """Four digits of a published minimum, or below 1e-8 where that is zero."""
    return any(abs(value - best) <= (1e-4 * best or 1e-8) for best in problem.minima)


def is_local_minimum(problem: SumOfSquares, x: np.ndarray) -> bool:
    """By the problem's own Hessian: no negative curvature, no dead variable, and under 1e-6 left to gain."""
    hessian = problem.hessian(x)
    if not np.isfinite(hessian).all() or not (hessian.diagonal() > 0).all():
        return False
    units = hessian.diagonal() ** -0.5
    curvatures, vectors = np.linalg.eigh(hessian * np.outer(units, units))
    slopes = vectors.T @ (problem.gradient(x) * units)
    to_gain = np.sum(slopes**2 / np.maximum(np.abs(curvatures), 1e-14)) / 2
    return bool(curvatures[0] > -1e-7 and to_gain <= 1e-6 * problem.value(x) + 1e-16)


def run_all(problems, method, is_solved, derivatives=True, as_scipy=False) -> list[Run]:
    starts = [(problem, start) for problem in problems for start in problem.starts]
    return [run(problem, start, method, is_solved, derivatives, as_scipy) for problem, start in starts]


def moved(problems: list[SumOfSquares], spread=0.3, seed=2027) -> list[SumOfSquares]:
    """Each start four times, with every entry multiplied by a random factor."""
    rng = np.random.default_rng(seed)
    return [
        replace(problem, starts=[s * rng.lognormal(0, spread, len(s)) for s in 4 * problem.starts])
        for problem in problems
    ]


def evaluation_ratio(ours: list[Run], theirs: list[Run]) -> tuple[float, float]:
    """Ours over theirs on the problems that both solve: of the totals, and the geometric mean."""
    pairs = [
        (a.evaluations, b.evaluations) for a, b in zip(ours, theirs, strict=True) if a.solved and b.solved
    ]
    mine, other = np.array(pairs).T
    return mine.sum() / other.sum(), float(np.exp(np.log(mine / other).mean()))


def table(title, problems, is_solved, details, derivatives=True, as_scipy=False):
    pairs = {ours: peer for ours, peer in PEERS.items() if derivatives or ours not in SECOND_ORDER}
    runs = {
        m: run_all(problems, m, is_solved, derivatives, as_scipy)
        for m in dict.fromkeys([*pairs, *pairs.values()])
    }
    print(f"\n### {title}\n")
    print("| Method | Solved | False successes | False failures | Evaluations, total | Geometric mean |")
    print("| --- | --- | --- | --- | --- | --- |")
    for method, found in runs.items():
        solved, wrong = sum(r.solved for r in found), sum(r.false_success for r in found)
        missed = sum(r.solved and not r.success for r in found)
        ratios = (
            [f"{r:.2f}" for r in evaluation_ratio(found, runs[pairs[method]])]
            if method in pairs
            else ["", ""]
        )
        label = f"`{method}`" if method in pairs else f"SciPy `{method}`"
        print(f"| {label} | {solved} of {len(found)} | {wrong} | {missed} | {' | '.join(ratios)} |")
    if details:
        for method in pairs:
            for r in runs[method]:
                if not (r.solved and r.success):
                    flag = " FALSE SUCCESS" * r.false_success + " FALSE FAILURE" * r.solved
                    print(f"- {method}, {r.name}:{flag} {r.value:.6g} in {r.evaluations}. {r.message[:90]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--details", action="store_true", help="list each run of ours that is not a success")
    arguments = parser.parse_args()
    nist, details = nist_problems(arguments.data), arguments.details
    table("NIST, exact derivatives", nist, is_certified, details)
    table("NIST, no derivatives", nist, is_certified, details, derivatives=False)
    table("NIST from moved starts, exact derivatives", moved(nist), is_certified, details)
    table("NIST from moved starts, no derivatives", moved(nist), is_certified, details, derivatives=False)
    far = moved(nist, spread=0.5, seed=2028)
    table("NIST from far starts, exact derivatives", far, is_certified, details)
    table("NIST from far starts, no derivatives", far, is_certified, details, derivatives=False)
    table("Moré-Garbow-Hillstrom, exact gradients", PROBLEMS, is_published, details)
    table("Moré-Garbow-Hillstrom, at SciPy's tolerances", PROBLEMS, is_published, details, as_scipy=True)
    table("Moré-Garbow-Hillstrom, no derivatives", PROBLEMS, is_published, details, derivatives=False)


if __name__ == "__main__":
    main()
