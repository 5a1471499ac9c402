"""A problem that the user gives as file.py:function."""

import inspect
import runpy
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from traceback import extract_tb
from typing import Any


def script_of(problem: str) -> Path | None:
    """The file in file.py:function."""
    file = problem.rpartition(":")[0]
    return Path(file).expanduser().resolve() if file.lower().endswith(".py") else None


def compare_arguments(problem: str, has_start: bool) -> dict[str, Any]:
    """With a start, file.py:function is the objective. Without, it returns the arguments of `compare`."""
    from thalweg.lab.comparison import compare
    from thalweg.rules.language import suggest

    if problem.lower().endswith(".py"):
        raise ValueError(f"Name the function too, as in {problem}:function.")
    if (path := script_of(problem)) is None:
        return {"problem": problem}
    file, _, name = problem.rpartition(":")
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {file}.")
    # As when Python runs a script, it may import its neighbours.
    sys.path.insert(0, str(path.parent))
    try:
        defined = runpy.run_path(str(path))
    except SyntaxError as error:
        raise ValueError(f"{file} is not valid Python: {error}") from None
    functions = [key for key, value in defined.items() if callable(value)]
    if name not in functions:
        advice = suggest(name, functions) if functions else "It defines none."
        raise ValueError(f"{file} has no function {name!r}. {advice}")
    parameters = inspect.signature(defined[name]).parameters.values()
    if has_start or any(each.default is each.empty for each in parameters):
        return {"problem": defined[name]}
    returned = defined[name]()
    if not isinstance(returned, Mapping) or not {"model", "problem"} & returned.keys():
        raise ValueError(f"{problem} must return dict(model=..., loss=..., batches=..., held_out=...).")
    arguments = {"problem" if key == "model" else key: value for key, value in returned.items()}
    try:
        inspect.signature(compare).bind(**arguments)
    except TypeError as error:
        raise ValueError(f"What {problem} returns does not fit thalweg.compare: {error}.") from None
    return arguments


@contextmanager
def script_errors(script: Path | None) -> Iterator[None]:
    """The user's own code may raise anything. Say what, and at which line if it came through the script."""
    try:
        yield
    except Exception as error:
        own = [frame for frame in extract_tb(error.__traceback__) if Path(frame.filename) == script]
        if script is None or (not own and isinstance(error, ValueError | OSError)):
            raise
        place = f", line {own[-1].lineno}" if own else ""
        raise ValueError(f"{script.name}{place}: {type(error).__name__}: {error}") from None
