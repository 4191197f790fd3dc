"""The parts of `orchestrator.automa`."""
