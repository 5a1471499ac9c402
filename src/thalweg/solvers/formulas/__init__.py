"""Formulas as people type them, with exact derivatives. The text is parsed, never evaluated."""

from thalweg.solvers.formulas.formula import Formula, parse_equation, parse_formula
from thalweg.solvers.formulas.limits import FormulaError
from thalweg.solvers.formulas.parser import natural_order

__all__ = ["Formula", "FormulaError", "natural_order", "parse_equation", "parse_formula"]
