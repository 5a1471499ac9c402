"""What checkpoints need beyond torch's handling: our settings, a version, and state in its own dtype."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Final

from torch import Tensor
from torch.optim import Optimizer

from thalweg.optim.settings import Group

FORMAT_KEY: Final = "thalweg_format"
FORMAT_VERSION: Final = 1
"""It stands in each group that holds something that torch does not know."""


def entries(checkpoint: dict[str, Any], groups: Sequence[Group]) -> Iterator[tuple[Any, Tensor, Group]]:
    """For each parameter that has state in the checkpoint: its key there, itself, and its saved group."""
    for saved, current in zip(checkpoint["param_groups"], groups, strict=False):
        for key, param in zip(saved["params"], current["params"], strict=False):
            if key in checkpoint["state"]:
                yield key, param, saved


@contextmanager
def faithful_loading(optimizer: Optimizer, own_settings: Collection[str]) -> Iterator[None]:
    """Around torch's `load_state_dict`, prevent the two ways in which it loses information.

    It drops settings that the checkpoint lacks, and casts all state to the parameter's dtype.
    The hooks run after the user's pre-hooks and before the user's post-hooks.
    """
    held_back: dict[Tensor, dict[str, Tensor]] = {}

    def before(_: Optimizer, checkpoint: dict[str, Any]) -> dict[str, Any]:
        groups = [dict(group) for group in checkpoint["param_groups"]]
        for loaded, current in zip(groups, optimizer.param_groups, strict=False):
            _keep_settings(loaded, current, own_settings)
        checkpoint = {**checkpoint, "param_groups": groups, "state": dict(checkpoint["state"])}
        for key, param, group in list(entries(checkpoint, optimizer.param_groups)):
            entry = checkpoint["state"][key]
            kept = {name: value for name, value in entry.items() if _keeps_dtype(name, value, param, group)}
            held_back.setdefault(param, {}).update(kept)
            # torch looks for its per-tensor numbers; casting the rest would only waste memory.
            checkpoint["state"][key] = {
                name: value for name, value in entry.items() if name not in kept or not value.ndim
            }
        return checkpoint

    def after(_: Optimizer) -> None:
        for param, kept in held_back.items():
            # The first step moves per-tensor numbers; not every device can hold float64.
            moved = {name: value.to(param.device) if value.ndim else value for name, value in kept.items()}
            optimizer.state[param].update(moved)

    register: Callable[..., Any] = optimizer.register_load_state_dict_post_hook
    earlier = optimizer.state, optimizer.param_groups
    try:
        with optimizer.register_load_state_dict_pre_hook(before), register(after, prepend=True):
            yield
    except KeyError as error:
        optimizer.state, optimizer.param_groups = earlier
        raise ValueError(
            f"The checkpoint lacks {error}, so nothing was loaded. Is it from another kind of optimizer?"
        ) from error


def _keep_settings(loaded: Group, current: Group, own_settings: Collection[str]) -> None:
    if loaded.get(FORMAT_KEY, FORMAT_VERSION) > FORMAT_VERSION:
        raise ValueError(
            f"The checkpoint has Thalweg's format {loaded[FORMAT_KEY]}, and this version reads up to "
            f"{FORMAT_VERSION}. Upgrade Thalweg."
        )
    for name in (*own_settings, FORMAT_KEY):
        if name in current:
            loaded.setdefault(name, current[name])
    # How much memory the state may take is this run's choice.
    if current.get("state_dtype") is not None:
        loaded["state_dtype"] = current["state_dtype"]


def _keeps_dtype(name: str, value: Any, param: Tensor, group: Group) -> bool:
    if name == "step" or not isinstance(value, Tensor) or value.dtype == param.dtype:
        return False
    return FORMAT_KEY in group or group.get("state_dtype") is not None or param.itemsize == 2
