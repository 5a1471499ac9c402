"""The operations that a rule may use besides arithmetic and `abs`."""

from thalweg.rules.ops import clamp, exp, log, maximum, minimum, norm, sign, sqrt, total, where

__all__ = ["clamp", "exp", "log", "maximum", "minimum", "norm", "sign", "sqrt", "total", "where"]
