"""The `thalweg` command. Each command imports what it needs when it runs, so `--help` is quick."""

import io
import sys

import typer

from thalweg.cli.compare import compare
from thalweg.cli.diagnose import diagnose
from thalweg.cli.fit import fit
from thalweg.cli.minimize import minimize
from thalweg.cli.predict import predict
from thalweg.cli.speed import speed
from thalweg.cli.stationary import stationary

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def thalweg() -> None:
    """Optimizers for machine learning."""
    # On Windows a redirected stream has the local code page, which lacks "≤" and most users' labels.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)


# Ignoring unknown options lets a formula begin with a minus sign.
app.command(context_settings={"ignore_unknown_options": True})(compare)
app.command(context_settings={"ignore_unknown_options": True})(minimize)
app.command(context_settings={"ignore_unknown_options": True})(stationary)
app.command()(fit)
app.command()(predict)
app.command()(speed)
app.command()(diagnose)
