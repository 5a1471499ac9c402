"""Names that load on first use, so that importing a package loads no heavy library."""

import sys
from collections.abc import Callable, Mapping
from pkgutil import resolve_name
from typing import Any


def lazy_names(
    package: str, homes: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. A home is "module:" for a name in it, or "module" itself."""

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        found = resolve_name(f"{package}.{homes[name]}{name if homes[name].endswith(':') else ':'}")
        setattr(sys.modules[package], name, found)
        return found

    return find, lambda: sorted(homes)
