"""Run a plan over many buffers."""
