"""`thalweg minimize`: a local minimum of a formula."""

from typing import Annotated

import typer

from thalweg.cli.errors import plain_errors


def minimize(
    formula: Annotated[str, typer.Argument(help='For example "(1-x)^2 + 100(y-x^2)^2".')],
    start: Annotated[str, typer.Option(help="A number for each variable, as in -1.2,1.")],
) -> None:
    """Find a local minimum of a formula."""
    import thalweg

    with plain_errors():
        typer.echo(thalweg.minimize(formula, [float(part) for part in start.split(",")]))
