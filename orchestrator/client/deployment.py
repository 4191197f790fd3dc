"""What a client holds of a deployment. The commands and the test kit use it too."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from orchestrator.client.records import Records
from orchestrator.errors import FullError, UnavailableError
from orchestrator.settings import Settings, archive_url
from orchestrator.store.connection import Store
from orchestrator.store.repeats import PATIENCE_SECONDS, UnconfirmedError

if TYPE_CHECKING:
    from orchestrator.embedded import Attachment

T = TypeVar("T")


class Deployment:
    def __init__(self, settings: Settings, redis_url: str | None = None) -> None:
        self.settings = settings
        self.embedded: Attachment | None = None
        url = redis_url or settings.redis_url
        if url is None:
            from orchestrator.embedded import attach

            self.embedded = attach(settings.data_dir)
            url = self.embedded.url
            self.settings = settings.model_copy(update={"archive_url": archive_url(settings)})
        self.store = Store(url, settings.namespace, settings.replicas)
        self.views = Records(self.store, self.settings, masked=False)
        self.reached = False

    def patiently(self, action: Callable[[], T], until: float | None = None) -> T:
        """Ride out a restart of a Redis that has answered before. One that never has is more likely a wrong URL."""
        until = time.monotonic() + PATIENCE_SECONDS if until is None else until
        while True:
            try:
                result = action()
            except UnavailableError as error:
                if (
                    isinstance(error, FullError | UnconfirmedError)
                    or not self._has_answered()
                    or time.monotonic() > until
                ):
                    raise
                time.sleep(0.1)
            else:
                self.reached = True
                return result

    def _has_answered(self) -> bool:
        return self.reached or bool(self.store.finder and self.store.finder.known)

    def close(self) -> None:
        self.views.close()
        self.store.close()
        if self.embedded:
            self.embedded.close()
