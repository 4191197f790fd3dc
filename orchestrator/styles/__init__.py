"""The authoring styles `orchestrator.steps` and `orchestrator.automa`, and what they share.

A flow class becomes a parent (`flow`, `driver`) that runs each call of a method as a child (`invocation`). The child
gets the shared values and gives back one record; the parent applies records in their recorded order (`changes`).
"""
