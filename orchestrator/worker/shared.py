"""What the processes and threads of one worker share."""

import functools
import uuid
from typing import TYPE_CHECKING, Any

from orchestrator.authoring.catalog import Catalog
from orchestrator.settings import Settings, archive_url, flow_modules, load_settings
from orchestrator.store.connection import Store
from orchestrator.worker.flags import BusyThreads, Flag, Memory

if TYPE_CHECKING:
    from orchestrator.client.archiver import Archiver


class Shared:
    """Each part is made on first use, so that importing an app starts nothing."""

    def __init__(self, settings: Settings | None = None) -> None:
        self._settings = settings
        self._embedded: Any = None
        self.id = ""
        """Names this start of the worker, and so its lease."""
        self.name = ""
        self.queues: list[str] = []
        """Those that it serves, as records name them."""
        self.watched = Flag()
        """Whether task events are on."""
        self.stopping = Flag()
        self.busy = BusyThreads()
        self.streaks_allowed = Flag()

    @functools.cached_property
    def settings(self) -> Settings:
        return self._settings or load_settings()

    @functools.cached_property
    def redis_url(self) -> str:
        if self.settings.redis_url:
            return self.settings.redis_url
        from orchestrator.embedded import attach

        self._embedded = attach(self.settings.data_dir)
        return str(self._embedded.url)

    @functools.cached_property
    def store(self) -> Store:
        return Store(self.redis_url, self.settings.namespace, self.settings.replicas)

    @functools.cached_property
    def catalog(self) -> Catalog:
        return Catalog.load(flow_modules(self.settings))

    @functools.cached_property
    def archiver(self) -> "Archiver | None":
        if not (url := archive_url(self.settings)):
            return None
        from orchestrator.archive.database import Archive
        from orchestrator.client.archiver import Archiver

        return Archiver(self.store, Archive(url, self.settings.namespace), self.settings)

    def share_through(self, file: int) -> None:
        """For a pool that is spawned. Call in the main process before any flag is set, and in each pool process."""
        offset = 0
        for _, part in sorted(vars(self).items()):
            if isinstance(part, Memory):
                part.move_to(file, offset)
                offset += part.size

    def __getstate__(self) -> dict[str, Any]:
        """A spawned process makes its own connections, and loads the flows itself."""
        made = {name for name, part in vars(Shared).items() if isinstance(part, functools.cached_property)}
        own = {"settings": self.settings, "redis_url": self.redis_url, "_embedded": None}
        return {name: part for name, part in vars(self).items() if name not in made} | own

    def open(self, name: str) -> None:
        """Call before the pool forks, so that its processes inherit the loaded flows."""
        self.id, self.name = uuid.uuid4().hex[:16], name
        _ = self.catalog, self.store, self.archiver
