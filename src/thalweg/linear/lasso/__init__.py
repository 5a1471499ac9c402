"""Penalised least squares by coordinate descent on a working set."""
