"""Borrow torch's OpenMP threads.

A second pool would compete with torch's, whose idle threads spin, and Numba's own pool
ignores `torch.set_num_threads` and does not survive a fork.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from typing import NamedTuple


class Team(NamedTuple):
    size: Callable[[], int]
    launch: Callable[[int, int, int, int], None]
    """Takes the addresses of a function and of its argument, the number of threads, and 0."""
    thread_number: int
    thread_count: int


_forked = False


def _mark_forked() -> None:
    global _forked
    _forked = True


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mark_forked)


def team() -> Team | None:
    """None where work must stay on one thread: without torch or OpenMP, and in a forked child."""
    return None if _forked or "torch" not in sys.modules else _torchs_team()


@cache
def _torchs_team() -> Team | None:
    torch = sys.modules["torch"]
    library = ctypes.CDLL(torch._C.__file__)
    if not hasattr(library, "GOMP_parallel"):
        return None
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)
    number, count = (
        ctypes.cast(function, ctypes.c_void_p).value or 0
        for function in (library.omp_get_thread_num, library.omp_get_num_threads)
    )
    return Team(torch.get_num_threads, signature(("GOMP_parallel", library)), number, count)
