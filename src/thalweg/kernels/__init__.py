"""Run a plan over many buffers."""

# Now, not at the first step: it must see any fork that comes between the two.
from thalweg.kernels import threads as threads
