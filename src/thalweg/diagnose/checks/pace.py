"""Steps too short for the way still to go: `too-far` and `step-decayed`."""

import numpy as np

from thalweg.diagnose import optimizers
from thalweg.diagnose.evidence import ENOUGH_STEPS, Evidence, median, medians
from thalweg.diagnose.findings import Finding
from thalweg.diagnose.record import Array

_AT_THE_BOUND = 0.35
_SPENT = 3e-3


def too_far(run: Evidence) -> Finding | None:
    # A gradient that keeps growing leads to no minimum, and a higher rate would be the wrong cure.
    if run.is_warming_up or run.gradient_left > 5:
        return None
    # Each sample's speed is a mean since the last one, so it is set against the higher of their rates.
    rates = np.fmax(run["lr"], np.concatenate([run["lr"][:1], run["lr"][:-1]]))
    pace = run["speed"] / rates
    if optimizers.is_normalised(run.settings) and "trust" not in run.settings:
        # A healthy network also strides out at first, but its way bends as it learns.
        at_bound = (pace > _AT_THE_BOUND) & (run["heading"] > (0.98 if run.has_learned() else 0.8))
        marching = run.average(at_bound * 1.0) >= 0.4
        share, steps = run.share_of_run(marching), int(run.spans[marching].sum())
        if share >= 0.2 and steps >= 1.5 * ENOUGH_STEPS:
            chosen = at_bound[marching].mean(axis=0) >= 0.5
            numbers = {"steps at the bound": steps, "step / lr": median(pace[marching][:, chosen].ravel())}
            summary = (
                f"For {steps:,} steps the step sat at the bound that lr sets, in a steady direction. This "
                "optimizer moves a weight by about lr a step however steep the slope, so the "
                "start is too far for this rate."
            )
            return Finding("too-far", summary, run.names(chosen), numbers | _crawl(run), *run.new_lr(10))
    if run.is_crawling and run.lr > 0:
        summary = (
            "The run ends on the slope that it began on: the direction is steady and the gradient has "
            "hardly shrunk. The start is too far for steps of this length."
        )
        return Finding("too-far", summary, _steady(run), _crawl(run), *run.new_lr(10))
    return None


def step_decayed(run: Evidence) -> Finding | None:
    everything = run.names(run.sizes > 0)
    if run.lr == 0:
        summary = "The learning rate was 0 at every step that was sampled."
        advice = "Set lr above 0. If a scheduler sets it, call scheduler.step() after each step."
        return Finding("step-decayed", summary, everything, {"lr": 0.0}, advice)
    spent = (run.rates < _SPENT * run.lr) & (run.steps > run.steps[np.argmax(run.rates)])
    if run.share_of_run(spent) >= 0.5 and spent[-1] and run.gradient_left > 0.1:
        since = int(run.steps[spent][0])
        summary = (
            f"The schedule had cut the rate to almost nothing by step {since:,} of {run.record.steps:,}, "
            "while there was still a gradient to follow."
        )
        numbers = {"peak lr": run.lr, "last lr": run.rates[-1], "gradient, late / early": run.gradient_left}
        advice = (
            f"Stretch the schedule over all {run.record.steps:,} steps. A scheduler that counts epochs "
            "does this when it is stepped after every batch."
        )
        return Finding(
            "step-decayed", summary, everything, numbers, advice, {"decay_steps": run.record.steps}
        )
    pace = run.overall("step") / run.rates
    left = median(pace[run.late]) / pace[0]
    if optimizers.accumulates(run.settings) and left < 0.2 and run.heading > 0.8 and run.gradient_left > 0.4:
        summary = (
            f"The accumulator of squared gradients has shrunk the step to {left:.1%} of the first, and the "
            "run is still on the slope that it began on."
        )
        numbers = {"first step": run.overall("step")[0], "last step": run.overall("step")[-1]} | _crawl(run)
        return Finding("step-decayed", summary, _steady(run), numbers, *run.new_lr(10))
    return None


def _crawl(run: Evidence) -> dict[str, float]:
    return {
        "distance travelled": run.overall("distance")[-1],
        "late heading (1 is straight)": run.heading,
        "gradient, late / early": run.gradient_left,
    }


def _steady(run: Evidence) -> tuple[str, ...]:
    headings: Array = medians(run["heading"][run.late])
    return run.names(headings >= min(0.8, run.heading))
