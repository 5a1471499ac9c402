"""Roots of one equation or of a system."""

from thalweg.solvers.roots.finding import find_root

__all__ = ["find_root"]
