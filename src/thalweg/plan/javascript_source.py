"""Print a rule as a JavaScript object that steps one tensor, held as a plain array."""

import json
from collections.abc import Mapping
from typing import Any

from thalweg.plan.graph import Node, walk
from thalweg.plan.printing import BASIC_OPERATORS, Listing
from thalweg.plan.trace import GRADIENT, trace, trace_readout
from thalweg.rules import WEIGHTS, Buffer, Rule

ARITHMETIC = {**BASIC_OPERATORS, "power": "Math.pow({0}, {1})"}

_TEMPLATES = {
    **ARITHMETIC,
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} === {1}",
    "not_equal": "{0} !== {1}",
    "both": "{0} && {1}",
    "either": "{0} || {1}",
    "not": "!{0}",
    "abs": "Math.abs({0})",
    "sqrt": "Math.sqrt({0})",
    "exp": "Math.exp({0})",
    "log": "Math.log({0})",
    "maximum": "Math.max({0}, {1})",
    "minimum": "Math.min({0}, {1})",
    "where": "{0} ? {1} : {2}",
}

_EACH_ELEMENT = "for (let i = 0; i < w.length; i++) {"


def literal(value: Any) -> str:
    """Plain data as JavaScript. No text in it can end a string or an enclosing script element."""
    return json.dumps(value, separators=(",", ":"), default=float).replace("<", "\\u003c")


def print_rule(rule: Rule, options: Mapping[str, Any]) -> str:
    """An expression for an object with three methods, in which `o` holds the rule's options.

    `start(w, o)` gives the state `s`. `step(w, g, s, o)` updates `w` and `s` in place, and counts
    the steps in `s`. `report(w, s, o)` gives a copy of the point to show. The switches among
    `options` are fixed in the source; numbers are read from `o` at every step.
    """
    traced = trace(rule, options)
    starts = []
    for name, declared in {**rule.state, **traced.state}.items():
        first = (
            f"o[{literal(declared.start)}]" if isinstance(declared.start, str) else literal(declared.start)
        )
        if isinstance(declared, Buffer):
            first = "w.slice()" if declared.start == WEIGHTS else f"w.map(() => {first})"
        starts.append(f"[{literal(name)}]: {first}")
    stores = {
        f"s[{literal(name)}]" + ("[i]" if isinstance(traced.state[name], Buffer) else ""): node
        for name, node in traced.updates.items()
    }
    return "\n".join(
        [
            "({",
            f"start(w, o) {{ return {{{', '.join(starts)}}}; }},",
            "step(w, g, s, o) {",
            *_assignments({"w[i]": traced.weights, **stores}),
            "},",
            "report(w, s, o) {",
            "const point = [];",
            *_assignments({"point[i]": trace_readout(rule, options)}),
            "return point;",
            "},",
            "})",
        ]
    )


def _assignments(stores: Mapping[str, Node]) -> list[str]:
    """Per-tensor values first, with a loop for each sum; then one loop that stores the elements."""
    names = Listing(_spell, "const {0} = {1};")

    def for_one_element(roots: list[Node]) -> list[str]:
        nodes = walk(roots, lambda node: not node.per_element)
        return names.assign((node for node in nodes if node.per_element), {})

    lines = []
    for node in walk(stores.values()):
        if node.op == "total":
            lines += [f"let {names[node]} = 0;", _EACH_ELEMENT, *for_one_element([node.args[0]])]
            lines += [f"{names[node]} += {names[node.args[0]]};", "}"]
        elif not node.per_element:
            lines += names.assign([node], {})
    elements = {place: node for place, node in stores.items() if place.endswith("[i]")}
    lines += [_EACH_ELEMENT, *for_one_element(list(elements.values()))]
    lines += [*(f"{place} = {names[node]};" for place, node in elements.items()), "}"]
    return lines + [f"{place} = {names[node]};" for place, node in stores.items() if place not in elements]


def _spell(node: Node, operands: list[str]) -> str:
    match node.op:
        case "real":
            return literal(node.label)
        case "option":
            name, index = node.label
            return f"o[{literal(name)}]" + ("" if index is None else f"[{index}]")
        case "scalar":
            return f"s[{literal(node.label)}]"
        case "load":
            return {WEIGHTS: "w[i]", GRADIENT: "g[i]"}.get(node.label, f"s[{literal(node.label)}][i]")
    return _TEMPLATES[node.op].format(*operands)
