"""The classes that replace torch's. Each inherits torch's constructor, with its checks and defaults."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from thalweg import rules
from thalweg.optim.base import Fused, publish_signature
from thalweg.optim.recipe import Recipe
from thalweg.optim.settings import EXTRAS

C = TypeVar("C", bound=type[Fused])

MOMENTS = {"m": "exp_avg", "v": "exp_avg_sq", "v_max": "max_exp_avg_sq"}


def _by_rule(rule: rules.Rule, state_keys: Mapping[str, str], **traits: Any) -> Callable[[C], C]:
    def complete(cls: C) -> C:
        cls.torch_class = torch_class = cls.__bases__[-1]
        cls.recipe = Recipe(cls.__name__, rule, state_keys, **traits)
        publish_signature(cls, inspect.signature(vars(torch_class)["__init__"]))
        return cls

    return complete


@_by_rule(rules.sgd, {"b": "momentum_buffer"}, counts_steps=False, sparse="accepted", coasts_on="b")
class SGD(Fused, torch.optim.SGD):
    """`torch.optim.SGD`, fused. It also takes the keywords of `Fused`."""

    def _exported(self, param: Tensor, entry: dict[str, Any]) -> dict[str, Any]:
        buffer = entry.get("momentum_buffer")
        if buffer is not None and param in self._binder.sparse_params:
            # torch cannot add dense momentum to a sparse gradient.
            return {**entry, "momentum_buffer": buffer.to_sparse(1)}
        return super()._exported(param, entry)


@_by_rule(rules.adagrad, {"squares": "sum"}, sparse="accepted")
class Adagrad(Fused, torch.optim.Adagrad):
    """`torch.optim.Adagrad`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.adadelta, {"v": "square_avg", "u": "acc_delta"})
class Adadelta(Fused, torch.optim.Adadelta):
    """`torch.optim.Adadelta`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.rmsprop, {"v": "square_avg", "m": "grad_avg", "b": "momentum_buffer"})
class RMSprop(Fused, torch.optim.RMSprop):
    """`torch.optim.RMSprop`, fused. It also takes the keywords of `Fused`.

    `eps_inside_root=True` gives the form of Keras and Optax.
    """

    own_settings: ClassVar[Mapping[str, Any]] = {"eps_inside_root": False, **EXTRAS}


@_by_rule(rules.adam, MOMENTS)
class Adam(Fused, torch.optim.Adam):
    """`torch.optim.Adam`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.adamw, MOMENTS)
class AdamW(Adam, torch.optim.AdamW):
    """`torch.optim.AdamW`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.adamax, {"m": "exp_avg", "u": "exp_inf"})
class Adamax(Fused, torch.optim.Adamax):
    """`torch.optim.Adamax`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.nadam, MOMENTS)
class NAdam(Fused, torch.optim.NAdam):
    """`torch.optim.NAdam`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.radam, MOMENTS)
class RAdam(Fused, torch.optim.RAdam):
    """`torch.optim.RAdam`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.rprop, {"previous": "prev", "length": "step_size"})
class Rprop(Fused, torch.optim.Rprop):
    """`torch.optim.Rprop`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.asgd, {})
class ASGD(Fused, torch.optim.ASGD):
    """`torch.optim.ASGD`, fused. It also takes the keywords of `Fused`."""


@_by_rule(rules.adam.variant("sparse_adam", "", eps_before_correction=True), MOMENTS, sparse="required")
class SparseAdam(Fused, torch.optim.SparseAdam):
    """`torch.optim.SparseAdam`, fused. It also takes the keywords of `Fused`."""

    def _exported(self, param: Tensor, entry: dict[str, Any]) -> dict[str, Any]:
        # torch's SparseAdam counts in a Python integer, and would compute in float32 from a tensor.
        return {**entry, "step": int(entry["step"])} if "step" in entry else entry
