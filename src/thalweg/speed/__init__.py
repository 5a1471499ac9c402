"""Time the optimizers beside their peers."""
