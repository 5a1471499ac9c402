"""Steps too long for the curvature: `unstable` and `needs-warmup`."""

from math import ceil
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from thalweg.diagnose import optimizers
from thalweg.diagnose.evidence import Evidence, median, medians
from thalweg.diagnose.findings import Finding
from thalweg.diagnose.record import Array

_START = 30


class _Course(NamedTuple):
    """The landmarks of a loss curve."""

    first: float
    peak: float
    peak_step: int
    best: float
    last: float
    spikes_at_start: bool
    ends_high: bool
    relapses: bool


def instability(run: Evidence) -> Finding | None:
    if len(run.losses) < 2 or not run.tensors or not len(run.steps):
        return None
    course = _course(run)
    broke = run.record.breakdown is not None or run.record.losses[-1, 3] > 0
    has_risen = course.spikes_at_start or course.ends_high or (broke and _ends_in_a_climb(run.losses))
    has_recovered = course.last < course.first - 0.2 * abs(course.first) and not broke
    sign = -1 if run.maximizes else 1
    numbers = {"first loss": sign * course.first, "worst loss": sign * course.peak}
    numbers |= {"at step": course.peak_step, "last loss": sign * course.last}
    if has_risen and not has_recovered and (broke or course.ends_high or run.is_long_enough):
        return _unstable(run, "The loss blew up and did not recover.", numbers)
    if course.relapses:
        numbers["best loss"] = sign * course.best
        return _unstable(run, "The loss fell, then rose again and lost half of what it had gained.", numbers)
    if not run.is_long_enough:
        return None
    turn = median(run.average(run["turn"])[run.late])
    if turn < -0.95 and run.gradient_left > 0.5 and not has_recovered:
        numbers["cosine between steps"] = turn
        return _unstable(run, "Each step undoes the last, and the gradient is not shrinking.", numbers)
    if course.spikes_at_start and has_recovered:
        return _needs_warmup(run, course, numbers)
    return None


def _course(run: Evidence) -> _Course:
    steps, losses = run.loss_steps, run.losses
    first, ceiling = float(losses[0]), _ceiling(losses[0], losses[: 2 * _START])
    at_start = steps <= steps[0] + max(_START, steps[-1] / 10)
    # One bad batch raises one loss. Instability raises the next one too.
    sustained = np.minimum(losses[1:], losses[:-1])
    last = median(losses[-max(len(losses) // 10, 1) :])
    smooth = median_filter(losses, max(len(losses) // 10, 1), mode="mirror")
    best, noise = float(smooth.min()), _spread(np.diff(losses[len(losses) // 2 :]))
    is_clear = run.is_long_enough and last > best + max(0.3 * abs(best), 2 * noise)
    has_gained = best < first - 0.2 * abs(first)
    return _Course(
        first=first,
        peak=float(losses.max()),
        peak_step=int(steps[losses.argmax()]),
        best=best,
        last=last,
        spikes_at_start=bool(
            (sustained[at_start[1:]] > ceiling).any() or losses[at_start].max() > _far(first, ceiling)
        ),
        ends_high=bool(
            last > ceiling and sustained[-1] > first and (len(losses) > 10 or last > _far(first, ceiling))
        ),
        relapses=bool(is_clear and has_gained and last > (best + median(losses[:5])) / 2),
    )


def _ceiling(level: float, losses: Array) -> float:
    """The loss that noise from batch to batch does not reach, if the true loss is `level`."""
    if losses.min() > 0:
        return float(level * max(1.5, np.exp(4 * _spread(np.diff(np.log(losses))))))
    return level + max(abs(level), 8 * _spread(np.diff(losses)))


def _far(level: float, ceiling: float) -> float:
    return level + 6 * (ceiling - level)


def _spread(differences: Array) -> float:
    """The noise in a series, from its differences, unmoved by a trend or by a few jumps."""
    return 1.05 * median(np.abs(differences - median(differences)))


def _ends_in_a_climb(losses: Array) -> bool:
    """Whether the last finite loss is far above all that the run began with."""
    return bool(losses[-1] > losses[0] + 10 * max(abs(losses[0]), abs(losses.min())))


def _unstable(run: Evidence, symptom: str, numbers: dict[str, float]) -> Finding:
    factor, cause = 0.1, f"The rate is too high for {run.record.optimizer} on this problem."
    limit = optimizers.stability_limit(run.settings)
    # Later curvatures are those of wherever the run was thrown to.
    excess = np.array([each.sharpness for each in run.record.samples]) * run.rates / limit
    if (past := np.flatnonzero(np.isfinite(excess) & (excess > 1))).size:
        at, rate = past[0], run.rates[past[0]]
        numbers |= {"curvature": excess[at] * limit / rate, "stability limit": limit / rate}
        cause = f"By step {run.steps[at]:.0f} the curvature was past this optimizer's limit, {limit:.3g}/lr."
        if optimizers.is_plain_descent(run.settings):
            factor = min(factor, 0.5 / excess[at] * rate / run.lr)
    return Finding("unstable", f"{symptom} {cause}", _most_shaken(run), numbers, *run.new_lr(factor))


def _needs_warmup(run: Evidence, course: _Course, numbers: dict[str, float]) -> Finding:
    summary = "The loss blew up in the first steps, and then the run settled and trained at the same rate."
    so_far = int(run.steps[np.argmax(run.rates >= 0.99 * np.fmax.reduce(run.rates))])
    steps = 10 * ceil(
        max(run.record.steps / 10, 3 * min(course.peak_step, run.record.steps / 10), 3 * so_far) / 10
    )
    if so_far > run.record.steps / 10:
        return _unstable(run, "The loss blew up in spite of the warm-up.", numbers)
    advice = f"Warm the rate up over {steps} steps, as with thalweg.optim.Warmup(optimizer, {steps})."
    return Finding("needs-warmup", summary, _most_shaken(run), numbers, advice, {"warmup_steps": steps})


def _most_shaken(run: Evidence) -> tuple[str, ...]:
    """The tensors whose steps are the largest for their size, the worst first."""
    shake = np.nan_to_num(medians(run["step"] / np.fmax(run["weight"], run["step"])))
    return tuple(run.tensors[at].name for at in np.argsort(-shake) if shake[at] >= 0.3 * shake.max())
