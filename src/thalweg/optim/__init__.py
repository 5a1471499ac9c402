"""A faster drop-in for `torch.optim`. What it does not replace, it re-exports."""

import sys
from importlib.util import find_spec

if find_spec("torch") is None:
    raise ImportError("thalweg.optim needs PyTorch. Install it with: pip install 'thalweg[torch]'")

import torch
from torch.optim import *  # noqa: F403

from thalweg.optim.base import Fused
from thalweg.optim.drop_ins import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    NAdam,
    RMSprop,
    SparseAdam,
)
from thalweg.optim.groups import decay_groups
from thalweg.optim.rule_classes import Lamb, from_rule
from thalweg.optim.warmup import Warmup

__all__ = ["Fused", "Lamb", "Warmup", "decay_groups", "from_rule"]
__all__ += ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Adamax", "NAdam", "RMSprop", "SparseAdam"]
__all__ += [name for name in torch.optim.__all__ if name not in __all__]

# So that `from thalweg.optim.lr_scheduler import ...` works as it does with torch.
for _name in ("lr_scheduler", "swa_utils", "optimizer"):
    sys.modules[f"{__name__}.{_name}"] = sys.modules[f"torch.optim.{_name}"]
