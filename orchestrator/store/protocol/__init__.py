"""All that Python and the Lua scripts agree on. `tests/store/test_protocol.py` holds both to it."""
