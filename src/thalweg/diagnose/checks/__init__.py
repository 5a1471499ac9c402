"""The checks. Each takes the `Evidence` of a run, and returns a `Finding` or None."""

from thalweg.diagnose.checks.gradients import always_clipped, never_moves
from thalweg.diagnose.checks.landscape import ill_conditioned, saddle
from thalweg.diagnose.checks.numerics import eps_dominates, lost_to_rounding, non_finite
from thalweg.diagnose.checks.pace import step_decayed, too_far
from thalweg.diagnose.checks.stability import needs_warmup, unstable

CHECKS = (
    unstable,
    non_finite,
    saddle,
    never_moves,
    eps_dominates,
    lost_to_rounding,
    always_clipped,
    step_decayed,
    ill_conditioned,
    needs_warmup,
    too_far,
)
"""In order of importance, which puts a cause before its symptoms."""

URGENT = (unstable, non_finite)
"""Those that need no more than a few steps to be sure."""

_SLOWNESS = (
    "eps-dominates",
    "lost-to-rounding",
    "always-clipped",
    "step-decayed",
    "ill-conditioned",
    "too-far",
)

EXPLAINS = {
    "unstable": ("saddle", "needs-warmup", "unstable", *_SLOWNESS),
    "needs-warmup": ("too-far",),
    "non-finite": ("saddle", "needs-warmup", *_SLOWNESS),
    "saddle": ("never-moves", *_SLOWNESS),
    **{kind: _SLOWNESS[place + 1 :] for place, kind in enumerate(_SLOWNESS)},
}
"""For a kind, the later ones that would be only its symptoms, and whose advice would mislead."""
