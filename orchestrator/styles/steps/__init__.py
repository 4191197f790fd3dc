"""The parts of `orchestrator.steps`."""
