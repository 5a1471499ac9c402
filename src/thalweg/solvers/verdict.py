"""Whether a point at which a method has halted is a minimum, and if not, the way on or the reason why."""

import math
from typing import NamedTuple

import numpy as np

from thalweg.solvers import reasons
from thalweg.solvers.differences import Array
from thalweg.solvers.gradient_check import check_gradient
from thalweg.solvers.kinks import examine_kink
from thalweg.solvers.line_search import LineSearch
from thalweg.solvers.objective import Objective, Point
from thalweg.solvers.probe import DenseProbe, Doubt, Probe, probe
from thalweg.solvers.reasons import Reason
from thalweg.solvers.roughness import rough_moves
from thalweg.solvers.stopping import LONG_RUN, Criteria, Tolerance, largest, relative_length
from thalweg.solvers.valleys import follow_valley
from thalweg.solvers.walks import Walk, Walker

# A method halts by its own estimate of the step; the measured one may be this much longer.
_SLACK = 10.0
_MOST_VALLEYS = 4
_SETTLED = "a further step would change neither x nor the value"


class Verdict(NamedTuple):
    """The point to go on from if there is no reason, else the point to report."""

    point: Point
    reason: Reason | None = None
    probe: Probe | None = None


class Examination:
    """The checks that come before any claim of success.

    `accepted` names a criterion that the point meets, such as the user's `gtol`. Then it need not be
    any closer to the minimum, but there must be one.
    """

    def __init__(
        self,
        objective: Objective,
        point: Point,
        tolerance: Tolerance,
        criteria: Criteria | None,
        iterations: int,
        accepted: str | None,
    ) -> None:
        self.objective, self.point, self.tolerance = objective, point, tolerance
        self.criteria, self.iterations, self.accepted = criteria, iterations, accepted
        self.gained = tolerance.first_value - point.value
        self.walker = Walker(objective, point, 8 * objective.precision * abs(point.value))
        self.noise_is_measured = self.met_undefined = self.has_risen = self.was_level = self.is_at_kink = (
            False
        )
        # Flat directions in which a straight walk rises, perhaps only because the valley bends.
        self.valleys: list[Array] = []

    def verdict(self) -> Verdict:
        point = self.point
        if len(point.free) and not point.free.all():
            if (found := self._check_bounds()) is not None:
                return found
            if not point.free.any():
                checked = "the slope holds every variable against its bound"
                return Verdict(point, reasons.minimum("it lies at a corner of the bounds", checked))
        self.probe = probe(self.objective, point, self.iterations)
        found = self._examine()
        if found.reason is not None and found.reason.status == 0 and not self.is_at_kink:
            found = self._look_closer(found.point) or found
        elif found.reason is None and not self.is_at_kink and self._is_crawling(found.point):
            at_kink = self._check_smoothness()
            found = at_kink if at_kink is not None and at_kink.reason is not reasons.ROUGH else found
        # Curvature measured across a kink would only mislead the method.
        return Verdict(found.point, found.reason, None if self.is_at_kink else self.probe)

    def _examine(self) -> Verdict:
        objective, point, step = self.objective, self.point, self.probe.step
        decrease = -float(point.gradient.dot(step)) / 2
        if self.criteria is not None and not self.criteria.bears_out(objective, point, step, decrease):
            self.accepted = None
        why, doubts = self.accepted, None
        if why or self.tolerance.is_negligible(point, step, decrease, _SLACK + 2 * self.tolerance.head_start):
            doubts = self.probe.doubts()
            if not doubts and (found := self._finish(step, decrease)) is not None:
                return found
            if why is None and self.tolerance.is_negligible(point, step, decrease, _SLACK):
                why = _SETTLED
        if why is None:
            reached = LineSearch().along(objective, point, step.copy(), -2 * decrease)
            # The method handed over early, so a step that only the slope can confirm is still worth taking.
            if reached is not None and self.tolerance.head_start > 1:
                return Verdict(reached)
            if reached is not None and reached.value < point.value - max(self.walker.noise, decrease / 1e3):
                return Verdict(reached)
            self._measure_noise()
            if reached is not None and reached.value < point.value - self.walker.noise:
                return self._wrong_gradient() or Verdict(reached)
            if decrease <= 10 * self.walker.noise:
                why = "what a further step could gain is below the function's rounding"
            elif (found := self._wrong_gradient()) is not None:
                return found
            elif not objective.gradient_is_given and decrease <= 1e-8 * self.gained:
                why = "what is left of the slope is within the error of finite differences"

        doubts = self.probe.doubts() if doubts is None else doubts
        is_flat = any(doubt.is_flat for doubt in doubts)
        if is_flat:
            self._measure_noise()
        if (found := self._walk_all([*doubts, self._along_step(step, decrease)])) is not None:
            return found
        if not (self.has_risen or self.probe.curves_up()):
            return Verdict(point, reasons.FLAT)
        if (is_flat or why is not _SETTLED) and self.tolerance.is_drifting(point):
            return Verdict(
                point, reasons.drifting(int(np.argmax(np.abs(point.x) / objective.scale(objective.start))))
            )
        if why is None and not self.met_undefined:
            return self._examine_kink(rough_moves(objective, point, self.walker.noise))
        if why is None or self._is_too_rough():
            return Verdict(point, reasons.DOMAIN_EDGE if self.met_undefined else reasons.ROUGH)
        if why is _SETTLED and decrease > self.walker.noise:
            last = self.walker.at(step, 1.0)
            point = last if -math.inf < last.value < point.value else point
        return Verdict(point, reasons.minimum(why, self.probe.describe()))

    def _look_closer(self, final: Point) -> Verdict | None:
        """What a quadratic model and straight walks cannot see: kinks, jumps and valleys that bend."""
        found = None if self._has_converged(final) else self._check_smoothness()
        return found or (self._follow_valleys() if self.valleys else None)

    def _check_smoothness(self) -> Verdict | None:
        moves = rough_moves(self.objective, self.point, self.walker.noise) if self.criteria is None else []
        return self._examine_kink(moves) if moves else None

    def _is_crawling(self, reached: Point) -> bool:
        """Beside a kink there is always a slightly lower point, and the run would never end."""
        return self.iterations >= LONG_RUN and self.point.value - reached.value <= 1e-7 * self.gained

    def _has_converged(self, final: Point) -> bool:
        """Whether Newton's steps have shrunk the true gradient, which they cannot do at a kink."""
        if not (self.objective.gradient_is_given and len(final.gradient)):
            return False
        scale = self.objective.scale(final.x)
        return largest(final.free_gradient() * scale) < largest(self.point.free_gradient() * scale) / 10

    def _examine_kink(self, moves: list[Array]) -> Verdict:
        """`moves` are known to cross whatever makes the function rough."""
        self.is_at_kink = True
        self._measure_noise()
        found = examine_kink(self.walker, self.gained)
        if isinstance(found, Point):
            return Verdict(found)
        jumps = (self.walker.jumps(sign * move) for move in moves for sign in (1, -1))
        is_minimum = found and not self._is_too_rough() and not any(jumps)
        return Verdict(self.point, reasons.AT_KINK if is_minimum else reasons.ROUGH)

    def _follow_valleys(self) -> Verdict | None:
        point = self.point
        has_vanished = abs(point.value) <= 1e-12 * self.gained
        if has_vanished or not (isinstance(self.probe, DenseProbe) and self.probe.curves_up()):
            return None
        if self.probe.is_unresolved() and self.objective.sharpen_curvature():
            self.valleys = []
            return self.verdict()
        ends = {}
        for heading in self.valleys[:_MOST_VALLEYS]:
            end = follow_valley(self.walker, self.probe, heading)
            if isinstance(end, Point):
                return Verdict(end)
            ends[end] = self._leader(heading)
        if "creeps" in ends:
            return Verdict(point, reasons.levels_off(ends["creeps"]))
        return Verdict(point, reasons.too_narrow(ends["lost"])) if set(ends) == {"lost"} else None

    def _leader(self, direction: Array) -> int:
        """The variable that moves the most for its size."""
        return int(np.argmax(np.abs(direction) / self.objective.scale(self.point.x)))

    def _finish(self, step: Array, decrease: float) -> Verdict | None:
        """Take Newton's steps with the Hessian just measured, if the function falls just as it predicts.

        That agreement rules out an inflection, an asymptote and a wrong gradient, in one evaluation.
        """
        objective, point = self.objective, self.point
        for count in range(6):
            x = point.x + step
            if objective.box is not None and objective.box.project(x):
                break
            value = objective.value(x)
            if count == 0 and not abs(point.value - value - decrease) < 0.05 * decrease - self.walker.noise:
                return None
            if self.accepted is not None:
                return Verdict(point, reasons.minimum(self.accepted, self.probe.describe()))
            if not -math.inf < value <= point.value:
                break
            reached = objective.at(x, value)
            following = self.probe.correction(reached.gradient)
            remaining = decrease if following is None else -float(reached.gradient.dot(following)) / 2
            if not math.isfinite(remaining) or not np.array_equal(reached.free, point.free):
                break
            following = step if following is None else following
            if self.tolerance.is_negligible(reached, following, remaining):
                return Verdict(reached, reasons.minimum(_SETTLED, self.probe.describe()))
            point, step = reached, following
            if not remaining < decrease / 10:
                break
            decrease = remaining
        return None if point is self.point else Verdict(point)

    def _walk_all(self, doubts: list[Doubt]) -> Verdict | None:
        plateau = None
        while doubts:
            doubt = doubts.pop(0)
            found = self._walk_both_ways(doubt)
            if found is not None and (found.reason is None or found.reason.name != "plateau"):
                return found
            plateau = plateau or found
            if not self.was_level:
                doubts[:0] = doubt.parts
        return plateau

    def _along_step(self, step: Array, decrease: float) -> Doubt:
        """The step's own line, which shows an inflection, an asymptote or a falsely zero gradient."""
        if 0 < decrease < math.inf:
            return Doubt(step, 2 * decrease, False)
        point = self.point
        any_way = self.objective.scale(point.x) * np.cos(np.arange(len(step)))
        return Doubt(any_way * point.free if len(point.free) else any_way, 0.0, False)

    def _walk_both_ways(self, doubt: Doubt) -> Verdict | None:
        walker, direction = self.walker, doubt.direction
        length = relative_length(direction, self.point.x, self.objective.least_scale, 1.0)
        if not 0 < length < math.inf:
            return None
        # Begin where the curvature should lift the value clear of the noise.
        visible = math.sqrt(20 * walker.noise / abs(doubt.curvature)) if doubt.curvature else 0.0
        if doubt.is_flat:
            stride = min(max(visible, 1e-5 / length), 1e-3 / length) if doubt.curvature < 0 else 1e-3 / length
        else:
            stride = min(max(visible, 1e-6 / length, 4.0 * (direction is self.probe.step)), 1e-2 / length)
        correction = self.probe.correction if doubt.is_flat else None
        ahead = walker.walk(direction, stride, correction)
        behind = walker.walk(-direction, stride, correction)
        lower = [walk for walk in (ahead, behind) if walk.lowest is not None and self._matters(walk)]
        if lower:
            best = min((walk.lowest for walk in lower if walk.lowest), key=lambda point: point.value)
            return self._wrong_gradient() or Verdict(best)
        ends = {ahead.end, behind.end}
        self.was_level = ends == {"open"}
        self.met_undefined |= "undefined" in ends
        self.has_risen |= "rise" in ends
        sides = ((direction, ahead), (-direction, behind))
        if doubt.is_flat and "rise" in ends:
            self.valleys += [way for way, walk in sides if walk.end == "rise"]
            is_ledge = ends == {"rise"} and ahead.inner + behind.inner > 0
            if is_ledge and all(walker.jumps(walk.outer * way) for way, walk in sides):
                return Verdict(self.point, reasons.levels_off(self._leader(direction)))
        if "open" not in ends or ends.isdisjoint(("rise", "undefined")):
            return None
        way, walk = sides[ahead.end == "open"]
        if walker.is_gentle(way, walk, self.gained):
            return None
        if self.probe.curves_up() and walker.is_across(way, walk, self.probe.correction):
            return None
        edge = walker.edge(way, walk)
        if isinstance(edge, Point):
            return Verdict(edge)
        self.has_risen |= edge
        return None if edge else Verdict(self.point, reasons.levels_off(self._leader(direction)))

    def _matters(self, walk: Walk) -> bool:
        """Whether the lowest point of a walk is reason to go on."""
        assert walk.lowest is not None
        move, drop = walk.lowest.x - self.point.x, self.point.value - walk.lowest.value
        if walk.end == "open":
            return True
        if self.tolerance.is_negligible(self.point, move, drop, 4 * _SLACK):
            return False
        # A convex function stays above its tangent, so a deeper drop shows that this is no bowl.
        return self.accepted is None or drop > -float(self.point.gradient.dot(move)) + self.walker.noise

    def _check_bounds(self) -> Verdict | None:
        """Step off the bounds that hold, since a wrong gradient could hold a variable on any of them."""
        self.has_risen = True
        if not self.objective.gradient_is_given:
            return None
        inwards = np.sign(self.point.gradient) * self.objective.scale(self.point.x) * ~self.point.free
        if not inwards.any() or self.walker.walk(inwards, 1e-7).lowest is None:
            return None
        return self._wrong_gradient()

    def _measure_noise(self) -> None:
        if not self.noise_is_measured:
            noise = self.objective.differences.measure_noise(self.point.x, self.point.value)
            self.walker.noise, self.noise_is_measured = max(self.walker.noise, 4 * noise), True

    def _is_too_rough(self) -> bool:
        """Whether the "noise" rivals all that the run has gained, as it does beside a pole or a jump."""
        if not self.noise_is_measured:
            return False
        objective, point = self.objective, self.point
        size = max(self.gained, abs(point.value))
        travelled = relative_length(point.x - objective.start, point.x, objective.least_scale, 1.0)
        return self.walker.noise > 1e-2 * size and travelled > 1e-3

    def _wrong_gradient(self) -> Verdict | None:
        if not self.objective.gradient_is_given:
            return None
        self._measure_noise()
        reason = check_gradient(self.objective, self.point, self.walker.noise)
        return None if reason is None else Verdict(self.point, reason)
