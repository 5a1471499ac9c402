"""Fair comparisons of optimizers, and their pictures."""
