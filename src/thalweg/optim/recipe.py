"""How one optimizer class uses its rule."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from thalweg.plan.trace import AVERAGE, STEP
from thalweg.rules import Rule

_COMMON_KEYS = {STEP: "step", AVERAGE: "ema"}


@dataclass(frozen=True)
class Recipe:
    name: str
    rule: Rule
    state_keys: Mapping[str, str] = field(default_factory=dict)
    """torch's name for each of the rule's states, where it differs."""
    counts_steps: bool = True
    """Whether `step` is in the state even when nothing needs it."""
    sparse: Literal["refused", "accepted", "required"] = "refused"
    coasts_on: str | None = None
    """The buffer that keeps a row moving after its sparse gradient has stopped."""

    def key(self, slot: str) -> str:
        """The name under which a slot of the plan stands in `optimizer.state[p]`."""
        return _COMMON_KEYS.get(slot) or self.state_keys.get(slot, slot)
