"""A command's connection to the runs."""

import contextlib
import dataclasses
import gc
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from orchestrator.client.client import Client
    from orchestrator.client.records import Records
    from orchestrator.settings import Settings
    from orchestrator.store.connection import Store


@dataclasses.dataclass(frozen=True)
class Connection:
    """Changes go through `client`. Whatever is printed comes from `views`, which masks sensitive values."""

    client: "Client"
    views: "Records"
    store: "Store"
    settings: "Settings"

    @property
    def embedded(self) -> bool:
        return self.settings.redis_url is None


@contextlib.contextmanager
def connect() -> Iterator[Connection]:
    # Imports are most of a short command's time. They leave no garbage, so the collector is kept off what they make.
    gc.disable()
    from orchestrator.client.client import Client
    from orchestrator.client.records import Records
    from orchestrator.client.views import UnknownIdError

    gc.freeze()
    gc.enable()

    class ShortLivedClient(Client):
        def _preload(self) -> None:
            """It gains nothing by importing ahead."""

    with ShortLivedClient() as client:
        deployment = client._deployment_
        views = Records(deployment.store, deployment.settings, masked=True)
        try:
            yield Connection(client, views, deployment.store, deployment.settings)
        except UnknownIdError as error:
            if deployment.embedded:
                place = f"this is the embedded server in {deployment.settings.data_dir}"
                raise UnknownIdError(f"{error}\nWith no ORCHESTRATOR_REDIS_URL set, {place}.") from None
            raise
        finally:
            views.close()
