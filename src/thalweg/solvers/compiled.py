"""The one way in which the solvers compile a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])

# Reordered sums vectorise. The rest of fast-math would assume that NaN and infinity never occur.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}


def compiled(function: F) -> F:
    """Compile with Numba on the first call, and keep the result on disk where that is possible."""
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Numba found no folder that it may write to.
        return cast(F, numba.njit(**_OPTIONS)(function))
