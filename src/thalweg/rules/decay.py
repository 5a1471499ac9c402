"""The two kinds of weight decay."""

from thalweg.rules.ops import Value


def penalized(g: Value, w: Value, weight_decay: Value) -> Value:
    """The gradient with an L2 penalty added, so that the rule rescales the decay too."""
    return g + weight_decay * w if weight_decay else g


def shrunk(w: Value, lr: Value, weight_decay: Value) -> Value:
    """The weights after decoupled decay, which the rule's state never sees."""
    return (1 - lr * weight_decay) * w


def decayed(w: Value, g: Value, lr: Value, weight_decay: Value, decoupled: bool) -> tuple[Value, Value]:
    """The weights and the gradient after one kind of decay or the other."""
    return (shrunk(w, lr, weight_decay), g) if decoupled else (w, penalized(g, w, weight_decay))
