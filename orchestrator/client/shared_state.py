"""The state that outlasts runs: a flow's `app:` keys, and its users' `user:` keys."""

from collections.abc import Sequence

from orchestrator.errors import LimitError, WorkflowDataError
from orchestrator.store import queries
from orchestrator.store.connection import Store
from orchestrator.store.protocol import commands
from orchestrator.values.digest import dumps
from orchestrator.values.names import check_name

MOST_KEYS = 1000


def delete(store: Store, flow: str, keys: Sequence[str], user_id: str | None, by: str | None) -> int:
    for value, what in ((flow or "", "The flow"), (user_id, "user_id"), (by, "by")):
        check_name(value, what)
    if not keys and user_id is None:
        raise WorkflowDataError("Name the `app:` keys to delete, or a user_id.")
    if len(keys) > MOST_KEYS:
        raise LimitError(f"At most {MOST_KEYS:,} keys can be deleted at once.")
    prefix = "app:" if user_id is None else "user:"
    for key in keys:
        if not (isinstance(key, str) and key.isprintable() and key.startswith(prefix)):
            raise WorkflowDataError(
                f"{key!r:.60} cannot be deleted so. Give `user:` keys with a user_id, and `app:` keys without one. "
                "Other keys go with their runs."
            )
    # The audit log outlasts a user's erasure, so it does not name the user.
    command = commands.DeleteState(
        scope=f"a{flow}" if user_id is None else queries.user_scope(flow, user_id),
        names=list(dict.fromkeys(keys)) or None,
        by=by,
        detail=dumps({"subject": flow, "keys": list(keys) or f"{prefix}*"}),
    )
    return int(store.call(command)[0]["detail"])
