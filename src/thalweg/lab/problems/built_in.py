"""Classic test functions, each with its customary start."""

from difflib import get_close_matches
from typing import Any, NamedTuple

from thalweg.lab.problems.functions import FormulaProblem


class Classic(NamedTuple):
    formula: str
    start: tuple[float, ...]
    minimum: float = 0.0
    noise: float = 0.0


BUILT_IN = {
    "valley": Classic("x^2 + 10y^2", (-200, 120)),
    "narrow-valley": Classic("(x^2 + 100y^2)/2", (-10, 1)),
    # The narrow valley and its start, turned by 45°.
    "rotated-valley": Classic("((x + y)^2 + 100(y - x)^2)/4", (-11 / 2**0.5, -9 / 2**0.5)),
    "saddle": Classic("x^2 - y^2 + y^4/4", (-1.5, 1e-4), minimum=-1.0),
    "rosenbrock": Classic("(1 - x)^2 + 100(y - x^2)^2", (-1.2, 1)),
    "beale": Classic("(1.5 - x + x*y)^2 + (2.25 - x + x*y^2)^2 + (2.625 - x + x*y^3)^2", (1, 1)),
    "himmelblau": Classic("(x^2 + y - 11)^2 + (x + y^2 - 7)^2", (0, 0)),
    "rastrigin": Classic("20 + x^2 - 10cos(2pi*x) + y^2 - 10cos(2pi*y)", (3.3, -2.4)),
    "noisy-valley": Classic("x^2 + 10y^2", (-8, 3), noise=4.0),
}


def _key(name: str) -> str:
    return "-".join(name.lower().replace("_", " ").split())


def built_in(name: str, start: Any) -> FormulaProblem | None:
    classic = BUILT_IN.get(_key(name))
    if classic is None:
        return None
    start = classic.start if start is None else start
    return FormulaProblem(
        classic.formula, start, name=_key(name), minimum=classic.minimum, noise=classic.noise
    )


def refuse_mistyped_name(name: str) -> None:
    """Otherwise "rosenbrok" would be read as a formula in one variable."""
    close = get_close_matches(_key(name), BUILT_IN, n=1)
    if close and close[0] != _key(name):
        raise ValueError(f"There is no built-in problem called {name!r}. Did you mean {close[0]!r}?")
