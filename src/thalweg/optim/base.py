"""What every Thalweg optimizer adds to `torch.optim.Optimizer`."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, wraps
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.autograd import profiler
from torch.optim import Optimizer
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from thalweg.optim import checkpoints, eight_bit, sharding
from thalweg.optim.binding import Binder
from thalweg.optim.checkpoints import FORMAT_KEY, FORMAT_VERSION, faithful_loading
from thalweg.optim.clipping import NormRecord
from thalweg.optim.members import Member, OutsideThePlan
from thalweg.optim.recipe import Recipe
from thalweg.optim.settings import EXTRAS, Group, Settings
from thalweg.plan.trace import AVERAGE

INSIDE_AVERAGED = "The optimizer cannot {} inside `with optimizer.averaged()`."


class Fused(Optimizer):
    """An optimizer that steps by a rule's fused kernel. Every class also takes these keywords.

    Args:
        max_grad_norm: Clip the gradient to this norm over all groups, within the step. `p.grad` is not
            changed. A step whose norm is not finite is skipped.
        ema_decay: Keep a moving average of the weights with this decay; see `averaged`.
        stochastic_rounding: Round 16-bit weights and state at random, so that no small update is lost.
        state_dtype: Keep the state as `torch.float32`, `torch.bfloat16` or `torch.int8`, for any weights.
    """

    recipe: ClassVar[Recipe]
    torch_class: ClassVar[type[Optimizer] | None] = None
    """The class that this one replaces."""
    own_settings: ClassVar[Mapping[str, Any]] = EXTRAS
    """The keywords that `torch_class` lacks, with their defaults."""

    _is_averaged = False

    def __init__(self, params: Any, *args: Any, **kwargs: Any) -> None:
        given = {name: kwargs.pop(name) for name in self.own_settings if name in kwargs}
        super().__init__(params, *args, **kwargs)
        # With this, GradScaler would leave unscaling to us, and frameworks would refuse to clip.
        vars(self).pop("_step_supports_amp_scaling", None)
        self.defaults.update(
            {name: value for name, value in given.items() if value is not self.own_settings[name]}
        )
        self._admit(self.param_groups)
        self._norms = NormRecord()

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        # The constructor admits its groups together, once it has all the defaults.
        if hasattr(self, "_norms"):
            if "max_grad_norm" in self.param_groups[0]:
                param_group.setdefault("max_grad_norm", self.param_groups[0]["max_grad_norm"])
            try:
                self._admit(self.param_groups[:1] + self.param_groups[-1:])
            except ValueError:
                self.param_groups.pop()
                raise

    def _admit(self, groups: list[Group]) -> None:
        for group in groups:
            group.update({**self.defaults, **group})
            # NumPy's numbers would keep the checkpoint from loading with weights_only=True.
            group.update(
                {name: _plain(value) for name, value in group.items() if name in self._setting_names()}
            )
            if self.torch_class is None or not self.own_settings.keys().isdisjoint(group):
                group[FORMAT_KEY] = FORMAT_VERSION
        clips = Settings(self.recipe.rule, groups, required=()).clips
        sharding.refuse_partial_norms((), needs_global_norm=clips, needs_tensor_norms=False)

    def _setting_names(self) -> set[str]:
        return {*self.recipe.rule.defaults, *self.own_settings}

    @_disable_dynamo
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take one step, after calling `closure` if there is one, and return its result."""
        if self._is_averaged:
            raise RuntimeError(INSIDE_AVERAGED.format("step"))
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        self._update()
        return loss

    def _update(self) -> None:
        try:
            binding, operands = self._binder.bind(self.recipe, self.param_groups, self.state, self.defaults)
        except OutsideThePlan as reason:
            return self._step_as_torch(reason)
        squared_norm = binding.measure(operands)
        binding.update(operands, squared_norm)
        if squared_norm is not None:
            self._norms.add(squared_norm)

    @cached_property
    def _binder(self) -> Binder:
        return Binder()

    @property
    def _members(self) -> list[Member]:
        return self._binder.binding.members if self._binder.binding else []

    def _step_as_torch(self, reason: OutsideThePlan) -> None:
        if self.torch_class is None:
            raise reason
        for name in (
            "max_grad_norm",
            "ema_decay",
            "state_dtype",
            *(self.own_settings.keys() - EXTRAS.keys()),
        ):
            if any(group.get(name) not in (None, False) for group in self.param_groups):
                raise ValueError(f"{name} cannot be used here: {reason}")
        step: Any = self.torch_class.step
        (step.__wrapped__ if hasattr(step, "hooked") else step)(self)

    @staticmethod
    def profile_hook_step(func: Callable[..., Any]) -> Callable[..., Any]:
        """torch's wrapper costs as much as a small model's whole step, so it runs only when it has work."""
        observed = Optimizer.profile_hook_step(func)

        @wraps(func)
        def step(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
            is_observed = (
                self._optimizer_step_pre_hooks
                or self._optimizer_step_post_hooks
                or _global_optimizer_pre_hooks
                or _global_optimizer_post_hooks
                or profiler._is_profiler_enabled
            )
            # When a subclass's step calls this one, the subclass's wrapper has run the hooks.
            if is_observed and getattr(type(self).step, "runs_hooks", step) is step:
                return observed(self, *args, **kwargs)
            return func(self, *args, **kwargs)

        step.runs_hooks = step  # type: ignore[attr-defined]
        return step

    def zero_grad(self, set_to_none: bool = True) -> None:
        if not set_to_none or profiler._is_profiler_enabled:
            return super().zero_grad(set_to_none)
        for group in self.param_groups:
            for param in group["params"]:
                param.grad = None

    @property
    def grad_norm(self) -> Tensor | None:
        """The last step's gradient norm before clipping, on the device; None without `max_grad_norm`."""
        return self._norms.grad_norm

    @property
    def skipped_steps(self) -> int:
        """How many steps were skipped for a norm that was not finite. Reading it waits for the GPU."""
        return self._norms.skipped_steps

    @property
    def backends(self) -> dict[str, int]:
        """How many tensors the last step gave to each of `numba`, `triton` and `arrays` (not fused)."""
        return dict(Counter(member.backend for member in self._members))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the moving averages in the weights' place, and restore the weights exactly afterwards."""
        if all(group.get("ema_decay") is None for group in self.param_groups):
            raise RuntimeError("averaged() needs an optimizer that was made with ema_decay.")
        key = self.recipe.key(AVERAGE)
        params = [
            param
            for group in self.param_groups
            for param in group["params"]
            if key in self.state.get(param, ())
        ]
        weights = [param.detach().clone() for param in params]
        was_averaged, self._is_averaged = self._is_averaged, True
        try:
            _assign(params, [self.state[param][key] for param in params])
            yield
        finally:
            _assign(params, weights)
            self._is_averaged = was_averaged

    def state_dict(self) -> dict[str, Any]:
        saved = super().state_dict()
        if {"state", "param_groups"} <= saved.keys():
            for key, param, _ in checkpoints.entries(saved, self.param_groups):
                saved["state"][key] = self._exported(param, saved["state"][key])
        return saved

    def _exported(self, param: Tensor, entry: dict[str, Any]) -> dict[str, Any]:
        """One parameter's state as a checkpoint holds it. `entry` is not changed."""
        # A shard's 8-bit blocks would mean nothing on another number of ranks.
        if sharding.is_sharded(param) or sharding.is_called_from("torch.distributed.checkpoint.state_dict"):
            return eight_bit.decoded_entry(self.recipe, entry)
        return entry

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        with faithful_loading(self, self.own_settings):
            super().load_state_dict(state_dict)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_norms": self._norms}


def publish_signature(cls: type[Fused], inherited: inspect.Signature) -> None:
    """Make `help` and frameworks see the real arguments in place of `*args, **kwargs`."""
    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [inspect.Parameter(name, keyword, default=default) for name, default in cls.own_settings.items()]
    signature = inherited.replace(parameters=[*inherited.parameters.values(), *added])

    def __init__(self: Fused, *args: Any, **kwargs: Any) -> None:
        super(cls, self).__init__(*args, **kwargs)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    cls.__init__ = __init__  # type: ignore[method-assign]


@torch.no_grad()
def _assign(params: list[Tensor], values: list[Tensor]) -> None:
    for param, value in zip(params, values, strict=True):
        param.copy_(value)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return (
            type(value)(map(_plain, value)) if any(isinstance(each, np.generic) for each in value) else value
        )
    return value.item() if isinstance(value, np.generic) else value
