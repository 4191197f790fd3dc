"""What `orchestrator.steps` and `orchestrator.automa` share. Nothing here is public.

A flow class becomes a parent (`flow`, `driver`) that runs each call of a method as a child (`turn`). The child gets
the shared values and gives back one record; the parent applies records in their recorded order (`changes`).
"""
