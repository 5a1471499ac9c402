"""Write a comparison to a file, whole or not at all."""

import csv
import json
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from thalweg.diagnose.files import replacing as replacing
from thalweg.lab.reporting import plain, summary

if TYPE_CHECKING:
    from thalweg.lab.comparison import Comparison


def _csv(comparison: "Comparison", path: Path) -> None:
    rows = [plain(summary(result)) for result in comparison]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def _picture(comparison: "Comparison", path: Path) -> None:
    from thalweg.lab.figures import overview

    overview(comparison).savefig(path, dpi=130)


def _animation(comparison: "Comparison", path: Path) -> None:
    from thalweg.lab.figures import save_animation

    save_animation(comparison, path)


def as_json(comparison: "Comparison") -> str:
    return json.dumps(comparison.to_dict(), indent=2, allow_nan=False)


_WRITERS: dict[str, Callable[["Comparison", Path], object]] = {
    ".html": lambda comparison, path: path.write_text(comparison.to_html(), encoding="utf-8"),
    ".png": _picture,
    ".svg": _picture,
    ".pdf": _picture,
    ".gif": _animation,
    ".json": lambda comparison, path: path.write_text(as_json(comparison) + "\n", encoding="utf-8"),
    ".csv": _csv,
    ".txt": lambda comparison, path: path.write_text(f"{comparison}\n", encoding="utf-8"),
}


def checked_path(name: str | PathLike[str]) -> Path:
    """Refuse a name that cannot be saved to. Call it before a long comparison."""
    path = Path(name).expanduser()
    if path.suffix.lower() not in _WRITERS:
        raise ValueError(f"Cannot save {path}. End its name in one of: {', '.join(_WRITERS)}.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path}: there is no folder {path.parent}.")
    if path.is_dir():
        raise IsADirectoryError(f"Cannot save {path}: it is a folder.")
    return path


def save(comparison: "Comparison", name: str | PathLike[str]) -> None:
    path = checked_path(name)
    with replacing(path) as draft:
        _WRITERS[path.suffix.lower()](comparison, draft)
