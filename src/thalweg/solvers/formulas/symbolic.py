"""Terms as SymPy expressions."""

import operator
from collections.abc import Sequence
from typing import Any

import sympy

from thalweg.solvers.formulas.limits import MAX_DIGITS, MAX_EXPONENT
from thalweg.solvers.formulas.terms import Term, in_order

_ARITHMETIC: dict[str, Any] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
}


def to_sympy(result: Term, symbols: Sequence[sympy.Symbol]) -> dict[Term, sympy.Expr]:
    """The expression of every term that the result uses.

    Functions are left unevaluated, since SymPy would try to compute 2^(10^300) for exp(1e300 ln(2x)).
    """
    built: dict[Term, sympy.Expr] = {}
    for term in in_order([result]):
        built[term] = _build(term, [built[operand] for operand in term.operands], symbols)
    return built


def _build(term: Term, operands: list[sympy.Expr], symbols: Sequence[sympy.Symbol]) -> sympy.Expr:
    match term.operation, operands:
        case "number", _:
            return sympy.Rational(term.number)
        case "variable", _:
            return symbols[int(term.number)]
        case "pi", _:
            return sympy.pi
        case "e", _:
            return sympy.E
        case "power", [base, exponent]:
            return sympy.Pow(base, exponent, evaluate=_cheap(base, exponent))
        case "sqrt", [base]:
            return sympy.Pow(base, sympy.S.Half, evaluate=False)
        case "abs", _:
            return sympy.Abs(*operands, evaluate=False)
        case "max", _:
            return sympy.Max(*operands, evaluate=False)
        case name, _ if name in _ARITHMETIC:
            return _ARITHMETIC[name](*operands)
    return getattr(sympy, term.operation)(*operands, evaluate=False)


def _cheap(base: sympy.Expr, exponent: sympy.Expr) -> bool:
    if not exponent.is_Integer or abs(exponent) > MAX_EXPONENT or isinstance(base, sympy.Abs):
        return False
    coefficient = base.as_coeff_Mul(rational=True)[0]
    return bool(max(abs(coefficient.p), coefficient.q).bit_length() * abs(exponent) <= 4 * MAX_DIGITS)
