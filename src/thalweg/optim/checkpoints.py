"""What checkpoints need beyond torch's handling: our settings, a version, and state in its own dtype."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, Final

import torch
from torch import Tensor
from torch.optim import Optimizer

FORMAT_KEY: Final = "thalweg_format"
FORMAT_VERSION: Final = 1
"""It stands in each group that holds something that torch does not know."""


@contextmanager
def faithful_loading(optimizer: Optimizer, own_settings: Collection[str]) -> Iterator[None]:
    """Around torch's `load_state_dict`, undo the two ways in which it loses information.

    It drops settings that the checkpoint lacks, and casts all state to the parameter's dtype.
    The hooks run after the user's pre-hooks and before the user's post-hooks.
    """
    saved: dict[str, Any] = {}

    def keep_settings(_: Optimizer, checkpoint: dict[str, Any]) -> dict[str, Any]:
        for group in checkpoint["param_groups"]:
            if group.get(FORMAT_KEY, FORMAT_VERSION) > FORMAT_VERSION:
                raise ValueError(
                    f"The checkpoint has Thalweg's format {group[FORMAT_KEY]}, and this version reads up to "
                    f"{FORMAT_VERSION}. Upgrade Thalweg."
                )
        groups = [dict(group) for group in checkpoint["param_groups"]]
        for loaded, current in zip(groups, optimizer.param_groups, strict=False):
            for name in (*own_settings, FORMAT_KEY):
                if name in current:
                    loaded.setdefault(name, current[name])
            # How much memory the state may take is this run's choice.
            if current.get("state_dtype") is not None:
                loaded["state_dtype"] = current["state_dtype"]
        saved.update(checkpoint, param_groups=groups)
        return saved

    def keep_dtypes(_: Optimizer) -> None:
        keys, params = (
            chain.from_iterable(group["params"] for group in groups)
            for groups in (saved["param_groups"], optimizer.param_groups)
        )
        for key, param in zip(keys, params, strict=True):
            for name, value in saved["state"].get(key, {}).items():
                cast = optimizer.state[param][name]
                if isinstance(value, Tensor) and _lost_something(value, cast):
                    optimizer.state[param][name] = value.to(cast.device)

    register: Callable[..., Any] = optimizer.register_load_state_dict_post_hook
    with optimizer.register_load_state_dict_pre_hook(keep_settings), register(keep_dtypes, prepend=True):
        yield


def _lost_something(value: Tensor, cast: Tensor) -> bool:
    return value.is_floating_point() and torch.promote_types(value.dtype, cast.dtype) != cast.dtype
