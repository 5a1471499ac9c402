"""Warm-up and decay as a torch scheduler."""

from dataclasses import asdict
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from thalweg.rules.schedules import Decay, Schedule


class Warmup(LRScheduler):
    """Linear warm-up, then `decay`: "constant", "linear", "cosine", "inverse_sqrt" or "wsd".

    Call its `step()` after each step of the optimizer. `thalweg.rules.schedules.Schedule` has the formulas.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        warmup_steps: int,
        decay: Decay = "constant",
        *,
        total_steps: int | None = None,
        decay_steps: int | None = None,
        final_factor: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        # Plain values, so that the scheduler's state loads with weights_only=True.
        self.schedule = asdict(Schedule(decay, warmup_steps, total_steps, decay_steps, final_factor))
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[Any]:
        factor = Schedule(**self.schedule)(self.last_epoch)
        return [base * factor for base in self.base_lrs]
