"""How a command fails: one message, a non-zero exit, no traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer


@contextmanager
def plain_errors() -> Iterator[None]:
    """Report what the user can mend: bad input, a missing extra, an unusable file, too large a job."""
    try:
        yield
    except BrokenPipeError:
        raise  # As with `| head`. Typer ends quietly.
    except (ValueError, ImportError, OSError, MemoryError) as error:
        typer.echo(f"Error: {str(error) or type(error).__name__}", err=True)
        raise typer.Exit(2) from None
