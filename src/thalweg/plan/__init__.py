"""Trace a rule, plan its passes over memory, and print it as source."""
