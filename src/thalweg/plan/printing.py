"""Turn nodes into straight-line source. A dialect is a table of templates; none knows an optimizer."""

from collections.abc import Callable, Iterable, Mapping
from textwrap import indent

from thalweg.plan.graph import Node

BASIC_OPERATORS = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "divide": "{0} / {1}",
    "negate": "-{0}",
}
PYTHON_OPERATORS = {
    **BASIC_OPERATORS,
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "both": "{0} & {1}",
    "either": "{0} | {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "shift_left": "{0} << {1}",
    "shift_right": "{0} >> {1}",
}


class Listing:
    """Gives each node a variable, and prints the assignments.

    `spell(node, operands)` returns the expression for one node, given its operands' variables.
    """

    def __init__(self, spell: Callable[[Node, list[str]], str], assignment: str = "{0} = {1}") -> None:
        self._spell = spell
        self._assignment = assignment
        self._names: dict[Node, str] = {}

    def __getitem__(self, node: Node) -> str:
        return self._names.setdefault(node, f"v{len(self._names)}")

    def assign(self, nodes: Iterable[Node], given: Mapping[Node, str]) -> list[str]:
        """One line for each node, in order. A node in `given` takes that expression."""
        return [
            self._assignment.format(
                self[node], given.get(node) or self._spell(node, [self[arg] for arg in node.args])
            )
            for node in nodes
        ]


def block(lines: Iterable[str], depth: int) -> str:
    """Lines for a template's placeholder, which stands at the start of its own line."""
    return indent("\n".join(lines) or "pass", "    " * depth)
