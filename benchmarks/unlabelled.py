"""Loaded before the flows, this takes their labels away, for a measure of what those cost."""

from orchestrator import Context

Context.label = lambda self, /, **labels: None
