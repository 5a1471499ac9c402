"""Time to equal accuracy on cheap objectives, beside SciPy, and the time of a first call.

python -m benchmarks.minimize_times [--tiny] [--repeats N]

Each side gets the loosest tolerance at which it ends within the same distance of the minimum. Runs are
interleaved, the median is reported, and Thalweg's time includes its verdict.
"""

import argparse
import statistics
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import scipy.optimize

import thalweg

ACCURACY = 1e-6
FIRST_CALL = """
import time
begun = time.perf_counter()
import thalweg
thalweg.minimize(lambda x: (x @ x, 2 * x), [1.0, 2.0], jac=True)
print(time.perf_counter() - begun)
"""


def rosenbrock_pairs(x):
    """Independent pairs, so the number of iterations does not grow with the size."""
    if len(x) == 2:
        a, b = x.tolist()
        gap = b - a * a
        return 100 * gap * gap + (1 - a) ** 2, np.array([-400 * a * gap - 2 * (1 - a), 200 * gap])
    a = x[::2]
    gap, rest = x[1::2] - a * a, 1 - a
    gradient = np.empty(len(x))
    gradient[::2], gradient[1::2] = -400 * a * gap - 2 * rest, 200 * gap
    return 100 * (gap @ gap) + rest @ rest, gradient


def rosenbrock_hessian(x):
    first, a = np.arange(0, len(x), 2), x[::2]
    hessian = np.zeros((len(x), len(x)))
    hessian[first, first] = 1200 * a * a - 400 * x[1::2] + 2
    hessian[first + 1, first + 1] = 200
    hessian[first, first + 1] = hessian[first + 1, first] = -400 * a
    return hessian


def rosenbrock(size):
    # Unequal starts, or every pair would take the same path and the problem would have two dimensions.
    start = np.tile([-1.2, 1.0], size // 2) + 0.1 * np.sin(np.arange(size)) * (size > 2)
    return rosenbrock_pairs, rosenbrock_hessian, start


def quadratic(size):
    weights = np.geomspace(1, 100, size)

    def both(x):
        gap = x - 1
        slope = weights * gap
        return slope @ gap / 2, slope

    return both, lambda x: np.diag(weights), np.zeros(size)


def tuned(minimize, method, problem):
    """The call at the loosest tolerance that reaches ACCURACY, or None if none does."""
    both, hessian, start = problem
    second = {"hess": hessian} if method in ("newton", "Newton-CG", "trust-exact") else {}
    for tolerance in 10.0 ** -np.arange(2, 13):
        options = {"xtol": tolerance} if method == "Newton-CG" else {"gtol": tolerance}
        options |= {"ftol": 0} if method == "L-BFGS-B" else {}
        call = partial(minimize, both, start, jac=True, method=method, options=options, **second)
        if np.abs(call().x - 1).max() <= ACCURACY:
            return call
    return None


def seconds(calls, repeats):
    taken = [[] for _ in calls]
    for _ in range(repeats):
        for times, call in zip(taken, calls, strict=True):
            begun = time.perf_counter()
            call()
            times.append(time.perf_counter() - begun)
    return [statistics.median(times) for times in taken]


def row(method, peers, make, size, repeats):
    problem = make(size)
    ours = tuned(thalweg.minimize, method, problem)
    theirs = {peer: call for peer in peers if (call := tuned(scipy.optimize.minimize, peer, problem))}
    label = f"| `{method}` | {make.__name__} | {size:,} |"
    if ours is None or not theirs:
        return f"{label} {'SciPy' if ours else 'Thalweg'} did not reach the accuracy | | | |"
    mine, *others = seconds([ours, *theirs.values()], max(3, repeats // (1 + size // 1000)))
    best, peer = min(zip(others, theirs, strict=True))
    counts = f"{ours().nfev} / {theirs[peer]().nfev}"
    return f"{label} {mine * 1e3:.3g} | {best * 1e3:.3g} (`{peer}`) | {best / mine:.1f}x | {counts} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only n = 2, to check that this runs")
    parser.add_argument("--repeats", type=int, default=21)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Method | Problem | n | Thalweg, ms | SciPy, ms | Speed-up | Evaluations, Thalweg / SciPy |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for method, peers, sizes in (
        ("l-bfgs", ["L-BFGS-B"], [2, 100, 10_000, 100_000]),
        ("bfgs", ["BFGS"], [2, 10, 100]),
        ("newton", ["Newton-CG", "trust-exact"], [2, 10, 100]),
    ):
        for size in sizes[:1] if arguments.tiny else sizes:
            for make in (rosenbrock, quadratic):
                print(row(method, peers, make, size, arguments.repeats), flush=True)
    # The first of these may have to compile.
    firsts = [float(subprocess.check_output([sys.executable, "-c", FIRST_CALL])) for _ in range(4)][1:]
    print(f"\nImport and first call in a new process, once cached: {statistics.median(firsts):.2f} s")


if __name__ == "__main__":
    main()
