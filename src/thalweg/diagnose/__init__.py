"""Record a run, and say why it is slow, stuck or diverging."""
