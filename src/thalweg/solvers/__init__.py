"""Minimization, root finding and stationary points."""
