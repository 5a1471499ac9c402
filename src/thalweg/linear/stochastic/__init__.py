"""Stochastic gradient descent, with any update rule printed into the compiled loop."""
