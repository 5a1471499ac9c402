"""Refuse a name that cannot be saved to, before the work that would be saved is done."""

from collections.abc import Collection
from os import PathLike
from pathlib import Path


def checked_path(name: str | PathLike[str], suffixes: Collection[str]) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() not in suffixes:
        *others, last = suffixes
        choices = f"{', '.join(others)} or {last}" if others else last
        raise ValueError(f"Cannot save {path}. End its name in {choices}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot save {path}: it is a folder.")
    return path
