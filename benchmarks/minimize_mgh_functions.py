"""The 35 functions of Moré, Garbow and Hillstrom (1981), "Testing Unconstrained Optimization Software".

Each gives the residuals of a sum of squares. Gradients are by complex step, which is exact to rounding,
and Hessians are central differences of those.
"""

import numpy as np
from numpy import arange, cos, exp, log, sin, sqrt

from benchmarks.minimize_problems import SumOfSquares

PROBLEMS: list[SumOfSquares] = []


def problem(start, *minima):
    """Register residuals with the standard start and the values at the published minima."""

    def register(residuals):
        def gradient(x):
            return (
                np.array([np.sum(np.square(residuals(z))).imag for z in x + 1e-40j * np.eye(len(x))]) * 1e40
            )

        def hessian(x):
            steps = np.diag(1e-6 * np.maximum(np.abs(x), 1e-3))
            rows = np.array([(gradient(x + h) - gradient(x - h)) / (2 * h.sum()) for h in steps])
            return (rows + rows.T) / 2

        def value(x):
            return np.sum(np.square(residuals(x)))

        starts = [np.array(start, dtype=float)]
        PROBLEMS.append(SumOfSquares(residuals.__name__, value, gradient, hessian, starts, list(minima)))
        return residuals

    return register


def numbers(text):
    return np.array(text.split(), dtype=float)


def neighbours(x):
    return np.append(0, x[:-1]), np.append(x[1:], 0)


@problem([-1.2, 1], 0)
def rosenbrock(x):
    return np.append(10 * (x[1::2] - x[::2] ** 2), 1 - x[::2])


@problem([0.5, -2], 0, 48.9842)
def freudenstein_roth(x):
    return [-13 + x[0] + ((5 - x[1]) * x[1] - 2) * x[1], -29 + x[0] + ((x[1] + 1) * x[1] - 14) * x[1]]


@problem([0, 1], 0)
def powell_badly_scaled(x):
    return [1e4 * x[0] * x[1] - 1, exp(-x[0]) + exp(-x[1]) - 1.0001]


@problem([1, 1], 0)
def brown_badly_scaled(x):
    return [x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2]


@problem([1, 1], 0)
def beale(x):
    return np.array([1.5, 2.25, 2.625]) - x[0] * (1 - x[1] ** arange(1, 4))


@problem([0.3, 0.4], 124.362)
def jennrich_sampson(x):
    i = arange(1, 11)
    return 2 + 2 * i - exp(i * x[0]) - exp(i * x[1])


@problem([-1, 0, 0], 0)
def helical_valley(x):
    turn = np.arctan(x[1] / x[0]) / (2 * np.pi) + 0.5 * (x[0].real < 0)
    return [10 * (x[2] - 10 * turn), 10 * (sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2]]


BARD = numbers(".14 .18 .22 .25 .29 .32 .35 .39 .37 .58 .73 .96 1.34 2.10 4.39")


@problem([1, 1, 1], 8.21487e-3)
def bard(x):
    u = arange(1, 16)
    return BARD - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


GAUSSIAN = numbers(
    ".0009 .0044 .0175 .0540 .1295 .2420 .3521 .3989 .3521 .2420 .1295 .0540 .0175 .0044 .0009"
)


@problem([0.4, 1, 0], 1.12793e-8)
def gaussian(x):
    return x[0] * exp(-x[1] * ((8 - arange(1, 16)) / 2 - x[2]) ** 2 / 2) - GAUSSIAN


MEYER = numbers("34780 28610 23650 19630 16370 13720 11540 9744 8261 7030 6005 5147 4427 3820 3307 2872")


@problem([0.02, 4000, 250], 87.9458)
def meyer(x):
    return x[0] * exp(x[1] / (45 + 5 * arange(1, 17) + x[2])) - MEYER


@problem([5, 2.5, 0.15], 0)
def gulf(x):
    t = arange(1, 100) / 100
    gap = 25 + (-50 * log(t)) ** (2 / 3) - x[1]
    return exp(-((gap * np.sign(gap.real)) ** x[2]) / x[0]) - t


@problem([0, 10, 20], 0)
def box_3d(x):
    t = arange(1, 11) / 10
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


@problem([3, -1, 0, 1], 0)
def powell_singular(x):
    a, b, c, d = x.reshape(-1, 4).T
    return np.concatenate([a + 10 * b, sqrt(5) * (c - d), (b - 2 * c) ** 2, sqrt(10) * (a - d) ** 2])


@problem([-3, -1, -3, -1], 0)
def wood(x):
    a, b, c, d = x
    return [
        10 * (b - a * a),
        1 - a,
        sqrt(90) * (d - c * c),
        1 - c,
        sqrt(10) * (b + d - 2),
        (b - d) / sqrt(10),
    ]


KOWALIK_Y = numbers(".1957 .1947 .1735 .1600 .0844 .0627 .0456 .0342 .0323 .0235 .0246")
KOWALIK_U = numbers("4 2 1 .5 .25 .167 .125 .1 .0833 .0714 .0625")


@problem([0.25, 0.39, 0.415, 0.39], 3.07505e-4)
def kowalik_osborne(x):
    u = KOWALIK_U
    return KOWALIK_Y - x[0] * (u * u + u * x[1]) / (u * u + u * x[2] + x[3])


@problem([25, 5, -5, -1], 85822.2)
def brown_dennis(x):
    t = arange(1, 21) / 5
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2


OSBORNE_1 = numbers(
    ".844 .908 .932 .936 .925 .908 .881 .850 .818 .784 .751 .718 .685 .658 .628 .603 .580 .558 .538 .522 "
    ".506 .490 .478 .467 .457 .448 .438 .431 .424 .420 .414 .411 .406"
)


@problem([0.5, 1.5, -1, 0.01, 0.02], 5.46489e-5)
def osborne_1(x):
    t = 10 * arange(33)
    return OSBORNE_1 - x[0] - x[1] * exp(-t * x[3]) - x[2] * exp(-t * x[4])


@problem([1, 2, 1, 1, 1, 1], 0, 5.65565e-3)
def biggs_exp6(x):
    t = arange(1, 14) / 10
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


OSBORNE_2 = numbers(
    "1.366 1.191 1.112 1.013 .991 .885 .831 .847 .786 .725 .746 .679 .608 .655 .616 .606 .602 .626 .651 "
    ".724 .649 .649 .694 .644 .624 .661 .612 .558 .533 .495 .500 .423 .395 .375 .372 .391 .396 .405 .428 "
    ".429 .523 .562 .607 .653 .672 .708 .633 .668 .645 .632 .591 .559 .597 .625 .739 .710 .729 .720 .636 "
    ".581 .428 .292 .162 .098 .054"
)


@problem([1.3, 0.65, 0.65, 0.7, 0.6, 3, 5, 7, 2, 4.5, 5.5], 4.01377e-2)
def osborne_2(x):
    t = arange(65) / 10
    return OSBORNE_2 - x[0] * exp(-t * x[4]) - exp(-((t[:, None] - x[8:]) ** 2) * x[5:8]) @ x[1:4]


@problem(np.zeros(9), 1.39976e-6)
def watson(x):
    powers = np.vander(arange(1, 30) / 29, len(x), increasing=True)
    fit = powers[:, :-1] @ (arange(1, len(x)) * x[1:]) - (powers @ x) ** 2 - 1
    return np.append(fit, [x[0], x[1] - x[0] ** 2 - 1])


@problem([-1.2, 1] * 5, 0)
def extended_rosenbrock(x):
    return rosenbrock(x)


@problem([3, -1, 0, 1] * 3, 0)
def extended_powell(x):
    return powell_singular(x)


@problem(arange(1, 11), 7.08765e-5)
def penalty_1(x):
    return np.append(sqrt(1e-5) * (x - 1), x @ x - 0.25)


@problem([0.5] * 10, 2.93660e-4)
def penalty_2(x):
    i, grown = arange(2, 11), exp(x / 10)
    small = np.append(grown[1:] + grown[:-1] - exp(i / 10) - exp((i - 1) / 10), grown[1:] - exp(-0.1))
    return np.append(sqrt(1e-5) * small, [x[0] - 0.2, arange(10, 0, -1) @ x**2 - 1])


@problem(1 - arange(1, 11) / 10, 0)
def variably_dimensioned(x):
    total = arange(1, 11) @ (x - 1)
    return np.append(x - 1, [total, total**2])


@problem([0.1] * 10, 0, 2.79506e-5)
def trigonometric(x):
    return 10 - cos(x).sum() + arange(1, 11) * (1 - cos(x)) - sin(x)


@problem([0.5] * 10, 0, 1)
def brown_almost_linear(x):
    return np.append(x[:-1] + x.sum() - 11, x.prod() - 1)


GRID = arange(1, 11) / 11


@problem(GRID * (GRID - 1), 0)
def boundary_value(x):
    return 2 * x - sum(neighbours(x)) + (x + GRID + 1) ** 3 / 242


@problem(GRID * (GRID - 1), 0)
def integral_equation(x):
    kernel = np.minimum.outer(GRID, GRID) * (1 - np.maximum.outer(GRID, GRID))
    return x + kernel @ (x + GRID + 1) ** 3 / 22


@problem([-1] * 10, 0)
def broyden_tridiagonal(x):
    before, after = neighbours(x)
    return (3 - 2 * x) * x - before - 2 * after + 1


@problem([-1] * 10, 0)
def broyden_banded(x):
    band = np.tri(10, k=1) - np.tri(10, k=-6) - np.eye(10)
    return x * (2 + 5 * x**2) + 1 - band @ (x * (1 + x))


@problem([1] * 10, 10)
def linear_full_rank(x):
    return np.append(x, np.zeros(10)) - x.sum() / 10 - 1


@problem([1] * 10, 20 * 19 / (2 * 41))
def linear_rank_1(x):
    return arange(1, 21) * (arange(1, 11) @ x) - 1


@problem([1] * 10, (400 + 60 - 6) / (2 * 37))
def linear_rank_1_with_zeros(x):
    return np.append(arange(1, 19) * (arange(2, 10) @ x[1:-1]) - 1, [-1, -1])


@problem(arange(1, 9) / 9, 3.51687e-3)
def chebyquad(x):
    integrals = [0 if i % 2 else -1 / (i * i - 1) for i in range(1, 9)]
    return np.polynomial.chebyshev.chebvander(2 * x - 1, 8)[:, 1:].mean(axis=0) - integrals
