"""Changes from outside, made safe against their own repeat.

A command that has a `by` is such a change, and needs nothing more. It is sent with a random `receipt`, and sent again
if its reply is lost. lua/lib/receipts.lua keeps the reply under that receipt, so the script's body runs at most once.
The rule for callers is to make the change last: `Deployment.patiently` repeats a whole action, with a new receipt.
"""

import time
import uuid
from collections.abc import Callable
from typing import Any, TypeVar

from orchestrator.errors import FullError, UnavailableError

T = TypeVar("T")
PATIENCE_SECONDS = 10


class LostReplyError(UnavailableError):
    """A command was sent, and may have taken effect."""


class UnconfirmedError(UnavailableError):
    """The repeats of a change were in vain. Only a person or the calling program may decide to make it anew."""


def is_change(command: type[Any]) -> bool:
    return "by" in command.__dataclass_fields__


def give_receipt(command: object) -> None:
    vars(command).setdefault("receipt", uuid.uuid4().hex)


def until_confirmed(send: Callable[[], T]) -> T:
    """The patience counts from the loss, so that one silent reply, however long the wait for it, is repeated."""
    try:
        return send()
    except LostReplyError:
        deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            return send()
        except FullError as error:
            raise FullError(f"{error} An earlier try got no reply, and may have taken effect.") from None
        except UnavailableError as error:
            if time.monotonic() > deadline:
                raise UnconfirmedError(f"{error} The change may or may not have taken effect.") from None
        time.sleep(0.1)


def twice_at_most(send: Callable[[], T]) -> T:
    """For a script that only reads."""
    try:
        return send()
    except LostReplyError:
        return send()
