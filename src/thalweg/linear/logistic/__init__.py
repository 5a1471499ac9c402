"""Logistic regression: the loss, its two kinds of Newton step, and the loop that takes them."""
