"""Put the engine into a Celery app."""

import gc
import logging
from typing import Any

import billiard.pool
from celery import Celery, bootsteps, signals

from orchestrator.authoring.modules import places
from orchestrator.errors import OrchestratorError, UnavailableError
from orchestrator.runtime import task, transport
from orchestrator.runtime.site import Site
from orchestrator.runtime.supervisor import Supervisor
from orchestrator.store import keys

logger = logging.getLogger("orchestrator")


def install(app: Celery, site: Site) -> None:
    """Add the task and the supervisor. It changes no setting of the app, so its own tasks run as before."""
    task.register(app, site)
    supervisors: list[Supervisor] = []

    def prepare(sender: Any, **_: Any) -> None:
        if sender.app is not app:
            return
        queues = app.amqp.queues
        try:
            site.open(sender.hostname)
            refuse_newer_format(site)
            if queues._consume_from is None:  # No -Q was given.
                for name in (keys.DEFAULT_QUEUE, *sorted(site.catalog.queues)):
                    queues.select_add(queues.get(name) or queues.new_missing(name))
            queues.deselect([keys.INBOUND_QUEUE])  # Celery's consumer would drop start messages as unknown tasks.
        except OrchestratorError as error:  # Celery would log an Exception here, and start all the same.
            raise SystemExit(str(error)) from None
        except Exception:
            logger.exception("The flows could not be loaded.")
            raise SystemExit(1) from None

    class Supervision(bootsteps.StartStopStep):  # type: ignore[misc]
        """Starts before the consumer, which cannot connect to a full Redis until a sweep has made room."""

        requires = ("celery.worker.components:Pool",)

        def start(self, worker: Any) -> None:
            supervisors.append(Supervisor(app, site, worker.consumer))
            supervisors[-1].start()

    def ready(sender: Any, **_: Any) -> None:
        if sender.app is app:
            supervisors[-1].consuming()
            flows = ", ".join(sorted(site.catalog.flows)) or "none"
            logger.info("Flows from %s: %s.", places(site.settings._flow_modules), flows)

    def stop(sender: Any, **_: Any) -> None:
        # A step's own `stop` would come before the pool has drained, and running nodes still need the lease.
        if sender.app is app and supervisors:
            supervisors.pop().stop()

    signals.worker_init.connect(prepare, weak=False)
    app.steps["worker"].add(Supervision)
    signals.worker_ready.connect(ready, weak=False)
    signals.worker_shutdown.connect(stop, weak=False)


def refuse_newer_format(site: Site) -> None:
    """A Redis that is away is no reason to stop: in a deployment it may simply start later."""
    try:
        site.store.script("read", {"run": "", "id": ""})
    except UnavailableError as error:
        logger.warning("%s Waiting for it.", error)


def create_app(site: Site) -> Celery:
    """An app that runs nothing but flows, and is tuned for that."""
    app = Celery("orchestrator", set_as_current=False)
    app.amqp.Connection = transport.Connection
    app.add_defaults(lambda: _configuration(site))
    install(app, site)

    def tune(sender: Any, **_: Any) -> None:
        if sender.app is app:
            # At a warm shutdown each child would wait 30 s for the main process to count its results.
            billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT = 10
            # A replay makes many objects that all stay alive, and collecting every 700 of them is wasted time.
            gc.freeze()
            gc.set_threshold(20_000)

    def enable_streaks(**_: Any) -> None:
        site.streaks.wrap(app.tasks[keys.EXECUTE_TASK])

    signals.worker_init.connect(tune, weak=False)
    signals.worker_process_init.connect(enable_streaks, weak=False)
    return app


def _configuration(site: Site) -> dict[str, Any]:
    url = transport.broker_url(site.settings.broker_url or site.redis_url)
    return {
        "broker_url": url,
        "broker_transport_options": transport.OPTIONS if url.startswith(("redis", "sentinel")) else {},
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "task_default_queue": keys.DEFAULT_QUEUE,
        "worker_prefetch_multiplier": 1,
        "worker_enable_prefetch_count_reduction": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_disable_rate_limits": True,
        "worker_send_task_events": site.settings.task_events,
        "worker_lost_wait": 1,
        "worker_proc_alive_timeout": 30,
    }
