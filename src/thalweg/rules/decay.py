"""The two kinds of weight decay."""

from thalweg.rules.ops import Value


def penalized(g: Value, w: Value, weight_decay: Value) -> Value:
    """The gradient with an L2 penalty added, so that the rule rescales the decay too."""
    return g + weight_decay * w if weight_decay else g


def shrunk(w: Value, lr: Value, weight_decay: Value) -> Value:
    """The weights after decoupled decay, which the rule's state never sees."""
    return (1 - lr * weight_decay) * w
