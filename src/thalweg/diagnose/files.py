"""Write a file whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft to write, which takes the place of `path` only once it is complete."""
    path = path.resolve()
    with TemporaryDirectory(dir=path.parent, prefix=".thalweg-") as folder:
        draft = Path(folder, path.name)
        yield draft
        draft.replace(path)
