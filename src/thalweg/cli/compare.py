"""`thalweg compare`: which optimizer, at which learning rate, for this problem?"""

import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from thalweg.cli import table_options as options
from thalweg.cli.errors import plain_errors, script_errors
from thalweg.cli.numbers import start_point
from thalweg.lab.destinations import checked_path

_INTERRUPTED = 130


def compare(
    problem: Annotated[
        str,
        typer.Argument(
            help='A formula such as "x^2 + 10y^2"; a data file; file.py:function; or valley, narrow-valley, '
            "rotated-valley, saddle, rosenbrock, beale, himmelblau, rastrigin or noisy-valley."
        ),
    ],
    start: Annotated[str | None, typer.Option(help="A number for each variable, as in -200,120.")] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method", "-m", help='Such as adam, "adam(lr=0.9)", bfgs or torch.optim.RAdam. Repeatable.'
        ),
    ] = None,
    steps: Annotated[int | None, typer.Option(help="The gradients that one run may take.")] = None,
    trials: Annotated[int | None, typer.Option(help="The learning rates that each method may try.")] = None,
    goal: Annotated[
        float | None, typer.Option(help="The value to reach; by default nearly the best.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(help="Runs for each rate, on a noisy problem.")] = None,
    seed: Annotated[int | None, typer.Option(help="The first seed.")] = None,
    jobs: Annotated[int, typer.Option(help="Processes for a model's trials; -1 for every core.")] = 1,
    out: Annotated[
        list[Path] | None,
        typer.Option(help="Save as .html, .png, .svg, .pdf, .gif, .json, .csv or .txt. Repeatable."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    target: options.Target = None,
    model: options.Model = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    separator: options.Separator = None,
    header: options.Header = None,
    decimal: options.Decimal = None,
) -> None:
    """Tune optimizers on a problem with equal budgets, and rank them."""
    from contextlib import nullcontext, redirect_stdout

    from thalweg.lab import comparison, saving
    from thalweg.lab.problems import is_data_file

    with plain_errors(), script_errors(_script(problem)):
        paths = [checked_path(path, saving.WRITERS) for path in out or []]
        typed: dict[str, Any] = {
            "start": None if start is None else start_point(start),
            "methods": _methods(method),
            "steps": steps,
            "trials": trials,
        }
        typed |= {"target": goal, "seeds": seeds, "seed": seed}
        # What the user's own code prints must not end up in the JSON.
        with redirect_stdout(sys.stderr), _processes(jobs) if jobs != 1 else nullcontext():
            table = (target, model, ignore, categorical, separator, header, decimal)
            if is_data_file(problem) or any(each is not None for each in table):
                from thalweg.linear.tabular import fit_dataset

                options.refuse_overwriting(paths, Path(problem))
                arguments: dict[str, Any] = {
                    "problem": fit_dataset(options.dataset(problem, *table), seed=seed or 0)
                }
            else:
                arguments = _arguments(problem, has_start=start is not None)
            arguments |= {name: value for name, value in typed.items() if value is not None}
            result = comparison.compare(**arguments)
        typer.echo(saving.as_json(result) if as_json else str(result))
        for path in paths:
            result.save(path)
            typer.echo(f"Saved {path}", err=True)
    if result.interrupted:
        raise typer.Exit(_INTERRUPTED)


def _processes(jobs: int) -> Any:
    from joblib import parallel_config

    return parallel_config(n_jobs=jobs)


def _methods(given: list[str] | None) -> list[str] | None:
    """Split at commas, except those within a method's settings."""
    if not given:
        return None
    names, depth = [""], 0
    for character in ",".join(given):
        depth += (character == "(") - (character == ")")
        if character == "," and depth == 0:
            names.append("")
        else:
            names[-1] += character
    return [name for name in names if name.strip()]


def _script(problem: str) -> Path | None:
    """The file in file.py:function."""
    file = problem.rpartition(":")[0]
    return Path(file).expanduser().resolve() if file.lower().endswith(".py") else None


def _arguments(problem: str, has_start: bool) -> dict[str, Any]:
    """With a start, file.py:function is the objective. Without, it returns the arguments of `compare`."""
    import inspect

    from thalweg.lab.comparison import compare
    from thalweg.rules.language import suggest

    if problem.lower().endswith(".py"):
        raise ValueError(f"Name the function too, as in {problem}:function.")
    if (path := _script(problem)) is None:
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
    if not isinstance(returned, Mapping):
        raise ValueError(f"{problem} must return dict(model=..., loss=..., batches=..., held_out=...).")
    arguments = {"problem" if key == "model" else key: value for key, value in returned.items()}
    try:
        inspect.signature(compare).bind(**arguments)
    except TypeError as error:
        raise ValueError(f"What {problem} returns does not fit thalweg.compare: {error}.") from None
    return arguments
