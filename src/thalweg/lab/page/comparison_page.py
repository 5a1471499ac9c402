"""The page of a comparison: its text, its data, and the printed rules that make it live."""

from html import escape
from string import Template
from typing import TYPE_CHECKING, Any

import numpy as np

from thalweg.lab import reporting, style
from thalweg.lab.landscape import softening
from thalweg.lab.methods import Method
from thalweg.lab.page.building import asset, build_page, notes_html, table_html
from thalweg.lab.page.formula_source import print_formula
from thalweg.lab.problems import FormulaProblem
from thalweg.lab.results import Result
from thalweg.lab.saving import as_json
from thalweg.plan.javascript_source import literal, print_rule

if TYPE_CHECKING:
    from thalweg.lab.comparison import Comparison


def comparison_page(comparison: "Comparison") -> str:
    title, landscape = reporting.title(comparison), comparison.landscape
    body = Template(asset("comparison.html")).substitute(
        title=escape(title),
        verdict=escape(reporting.verdict(comparison)),
        table=table_html(reporting.table(comparison)),
        notes=notes_html(reporting.notes(comparison)),
        map_note=escape(landscape.note),
        record=escape(as_json(comparison)),
    )
    looks, shown = style.styles(comparison.results), style.featured(comparison.results)
    heights = landscape.heights
    data = {
        "steps": comparison.settings.steps,
        "target": comparison.target,
        "floor": comparison[0].standard.floor,
        "noisy": comparison.problem.noisy,
        "measure": comparison.problem.measure,
        "variables": comparison.problem.variables,
        "start": getattr(comparison.problem, "start", None) if comparison.problem.variables else None,
        "axis": style.loss_axis(comparison)._asdict(),
        "colours": style.COLOURS,
        "ground": {
            "labels": landscape.labels,
            "x": landscape.x,
            "y": landscape.y,
            "heights": heights,
            "plane": landscape.plane._asdict() if landscape.plane and _is_live(comparison) else None,
            "isCurve": landscape.is_curve,
            "softening": None if heights is None else softening(heights),
            "landmarks": [each._asdict() for each in landscape.landmarks],
            "colours": style.TERRAIN,
        },
        "methods": [
            {**_method(comparison, each), "style": looks[each.name]._asdict(), "shown": each in shown}
            for each in comparison
        ],
    }
    scripts = [_printed(comparison), *map(asset, ["live.js", "map.js", "comparison.js"])]
    return build_page(title, body, data, scripts)


def _method(comparison: "Comparison", result: Result) -> dict[str, Any]:
    run, standard, schedule = result.runs[0], result.standard, result.method.schedule
    evaluations, low, mean, high = result.reported.curves()
    return {
        "name": result.name,
        "lr": result.lr,
        "factors": schedule and [schedule(taken) for taken in range(comparison.settings.steps)],
        "run": {
            "steps": run.steps,
            "evaluations": run.evaluations,
            "values": run.values,
            "path": comparison.landscape.paths.get(result.name, []),
            "inner": {name: curve.T for name, curve in run.inner.items()},
            "diverged": result.outcome == "diverged",
            "arrival": result.evaluations,
            "seeds": {"x": evaluations, "low": low, "y": mean, "high": high}
            if len(result.runs) > 1
            else None,
        },
        "trials": [
            {
                "lr": trial.lr,
                "final": np.nan if standard.has_diverged(trial) else trial.final,
                "arrival": standard.evaluations(trial),
            }
            for trial in result.trials
        ],
    }


def _is_live(comparison: "Comparison") -> bool:
    """The browser cannot draw NumPy's noise, so a noisy formula is replayed."""
    problem = comparison.problem
    return isinstance(problem, FormulaProblem) and not problem.noisy and not comparison.interrupted


def _printed_rule(method: Method) -> str:
    # The options travel as source, since the page's data cannot hold an infinite bound.
    options = literal(method.algorithm.settle(method.options))
    return f"{{...{print_rule(method.algorithm, method.options)}, options: {options}}}"


def _printed(comparison: "Comparison") -> str:
    """`LIVE` holds the formula and a rule for each method that is one, or is null."""
    problem = comparison.problem
    if not (isinstance(problem, FormulaProblem) and _is_live(comparison)):
        return "const LIVE = null;"
    rules = [_printed_rule(each.method) if each.method.kind == "rule" else "null" for each in comparison]
    return f"const LIVE = {{formula: {print_formula(problem.formula)}, rules: [{', '.join(rules)}]}};"
