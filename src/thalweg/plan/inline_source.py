"""Print a plan as one Numba function that steps a single float64 tensor, for use inside a compiled loop.

    step(gradient, positions, count, weights, buffers, scalars, options)

It updates `count` elements: the first ones if `positions` is None, or else those that it lists.
The rows of `buffers` and the entries of `scalars` and `options` are in the order of `buffer_names`,
`scalar_names` and `plan.options`.

The source needs two more globals. `slope(gradient, k, weight)` gives the gradient of the kth element, so
that it is formed in the step's own loop. `uint64` spares Numba its test for negative indices.
"""

from functools import partial

from thalweg.plan.graph import Node
from thalweg.plan.numba_source import spell
from thalweg.plan.passes import Plan
from thalweg.plan.printing import Listing, block
from thalweg.plan.trace import GRADIENT
from thalweg.rules import WEIGHTS


def scalar_names(plan: Plan) -> list[str]:
    return list(plan.passes[-1].scalars)


def buffer_names(plan: Plan) -> list[str]:
    return [slot for slot in plan.slots if slot not in (GRADIENT, WEIGHTS, *scalar_names(plan))]


def print_step(plan: Plan) -> str:
    elements = {GRADIENT: "slope(gradient, k, weights[i])", WEIGHTS: "weights[i]"}
    elements |= {name: f"buffers[{row}, i]" for row, name in enumerate(buffer_names(plan))}
    scalars = {name: f"scalars[{place}]" for place, name in enumerate(scalar_names(plan))}
    sums = {total: f"sum{place}" for place, total in enumerate(plan.totals)}

    def source_of(node: Node) -> str:
        if node.op == "option":
            return f"options[{plan.options.index(node.label)}]"
        if node.op in ("load", "scalar"):
            return (elements if node.op == "load" else scalars)[node.label]
        return sums.get(node, "")

    names = Listing(partial(spell, real="float64"))
    lines = [f"{name} = 0.0" for name in sums.values()]
    for sweep in plan.passes:
        given = {node: source_of(node) for node in (*sweep.row_nodes, *sweep.element_nodes)}
        body = ["i = k if positions is None else positions[k]"]
        body += names.assign(
            (node for node in sweep.element_nodes if node.per_element or node.is_literal), given
        )
        body += [f"{elements[slot]} = {names[node]}" for slot, node in sweep.stores.items()]
        body += [f"{sums[total]} += {names[term]}" for total, term in sweep.terms.items()]
        lines += [*names.assign(sweep.row_nodes, given), "for k in range(uint64(count)):", block(body, 1)]
        lines += [f"{scalars[slot]} = {names[node]}" for slot, node in sweep.scalars.items()]
    return f"def step(gradient, positions, count, weights, buffers, scalars, options):\n{block(lines, 1)}\n"
