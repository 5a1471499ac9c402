"""Other libraries' optimizers, for the tests and the benchmarks."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec


def timm_optimizer(name):
    """One of timm's classes, loaded without its packages' own imports, which need torchvision."""
    for package in ("timm", "timm.optim"):
        if package not in sys.modules:
            sys.modules[package] = module_from_spec(find_spec(package))
    return getattr(import_module(f"timm.optim.{name.lower()}"), name)
