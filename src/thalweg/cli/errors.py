"""How a command fails: one message, a non-zero exit, no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from traceback import extract_tb

import typer


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report what the user can mend: bad input, a missing extra, an unusable file, too large a job."""
    try:
        yield
    except (ValueError, ImportError, OSError, MemoryError) as error:
        typer.echo(f"Error: {str(error) or type(error).__name__}", err=True)
        raise typer.Exit(2) from None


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
