"""`train()` and `eval()`, for a rule whose weights during training are not the point to report."""

from typing import Any, Final

import torch
from torch import Tensor

from thalweg.kernels.evaluating import as_reals, evaluate
from thalweg.optim import eight_bit
from thalweg.optim.base import INSIDE_AVERAGED, Fused
from thalweg.optim.settings import Group, read_options
from thalweg.plan.graph import walk
from thalweg.plan.trace import numbers_in, trace_readout
from thalweg.rules import WEIGHTS

TRAIN_WEIGHTS: Final = "train_weights"


class WithReadout(Fused):
    """It begins in training mode. A checkpoint resumes in either mode, if the model was saved in the same."""

    @torch.no_grad()
    def eval(self) -> None:
        """Put the point to report into the weights, for evaluating or saving the model."""
        for group in self.param_groups:
            if group.get("train_mode", True):
                for param in self._to_swap(group):
                    point = self._readout(param, group)
                    # Inverting the readout would not give the training weights back exactly.
                    self.state[param][TRAIN_WEIGHTS] = param.detach().clone()
                    as_reals(param).copy_(point)
                group["train_mode"] = False

    @torch.no_grad()
    def train(self) -> None:
        """Put back the weights at which gradients are taken."""
        for group in self.param_groups:
            if not group.get("train_mode", True):
                params = self._to_swap(group)
                if not all(TRAIN_WEIGHTS in self.state[param] for param in params):
                    raise RuntimeError(
                        f"The state has no {TRAIN_WEIGHTS!r} to go back to. To load a distributed checkpoint "
                        "that was saved after eval(), take the optimizer's state dict after eval() too."
                    )
                for param in params:
                    param.copy_(self.state[param].pop(TRAIN_WEIGHTS))
                group["train_mode"] = True

    def _to_swap(self, group: Group) -> list[Tensor]:
        """The parameters that have state, each once."""
        if self._is_averaged:
            raise RuntimeError(INSIDE_AVERAGED.format("change between train() and eval()"))
        return list(filter(self.state.get, dict.fromkeys(group["params"])))

    def _admit(self, groups: list[Group]) -> None:
        super()._admit(groups)
        for group in groups:
            group.setdefault("train_mode", groups[0].get("train_mode", True))

    def _update(self) -> None:
        if not all(group.get("train_mode", True) for group in self.param_groups):
            raise RuntimeError("The optimizer is in eval() mode. Call optimizer.train() before training.")
        super()._update()

    def _readout(self, param: Tensor, group: Group) -> Tensor:
        rule = self.recipe.rule
        options = {**rule.defaults, **read_options(rule, group)}
        entry = eight_bit.decoded_entry(self.recipe, self.state[param])
        found: dict[Any, Any] = {WEIGHTS: param, **dict(numbers_in(options))}
        found |= {name: entry.get(self.recipe.key(name)) for name in rule.state}
        real = torch.promote_types(as_reals(param).dtype, torch.float32)
        point = trace_readout(rule, options)
        given = {
            node: as_reals(
                torch.as_tensor(found[node.label], dtype=real if node.op == "option" else None)
            ).to(param.device, real)
            for node in walk([point])
            if node.op in ("load", "scalar", "option")
        }
        return evaluate([point], given, real, param.device)[0]
