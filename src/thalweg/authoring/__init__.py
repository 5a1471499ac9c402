"""Tools for whoever writes a rule: check it, and see its kernel."""
