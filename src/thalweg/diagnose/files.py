"""Write a file whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copymode
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` only once it is complete."""
    if path.is_char_device() or path.is_fifo():
        # A device or a pipe is written to. A rename would put a plain file in its place.
        yield path
        return
    target = path.resolve()
    try:
        with TemporaryDirectory(dir=target.parent, prefix=".thalweg-") as folder:
            draft = Path(folder, target.name)
            yield draft
            if target.is_file():
                copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        # The system's message names the draft, which the user has never heard of.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
