"""The `thalweg` command. Each command imports what it needs when it runs, so `--help` is quick."""

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def thalweg() -> None:
    """Optimizers for machine learning."""
