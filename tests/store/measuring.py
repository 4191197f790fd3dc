"""What a piece of work costs Redis, in counts that a busy machine does not change."""

import contextlib
import types


@contextlib.contextmanager
def traffic(h):
    """The bytes that Redis read and wrote."""

    def total():
        stats = h._store.redis.info("stats")
        return stats["total_net_input_bytes"] + stats["total_net_output_bytes"]

    found, before = types.SimpleNamespace(), total()
    yield found
    found.bytes = total() - before


@contextlib.contextmanager
def scripts(h, monkeypatch):
    """For each script that is called, its name and the number of commands that it made."""
    store, found, call = h._store, [], h._store.call

    def made():
        return store.redis.info("stats")["total_commands_processed"]

    def counted(command, *more):
        before = made()
        try:
            return call(command, *more)
        finally:
            found.append((type(command).__name__, made() - before))

    with monkeypatch.context() as patch:
        patch.setattr(store, "call", counted)
        yield found
