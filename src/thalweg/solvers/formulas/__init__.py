"""Formulas as people type them, with exact derivatives. The text is parsed, never evaluated."""

from thalweg.solvers.formulas.formula import Formula, parse_formula
from thalweg.solvers.formulas.limits import FormulaError

__all__ = ["Formula", "FormulaError", "parse_formula"]
