"""Put the engine into a Celery app."""

import functools
import gc
import logging
import warnings
from collections.abc import Callable
from typing import Any

import billiard.pool
from celery import Celery, bootsteps, signals

from orchestrator.authoring.modules import places
from orchestrator.errors import OrchestratorError, UnavailableError
from orchestrator.settings import flow_modules
from orchestrator.store.protocol import commands, keys
from orchestrator.worker.celery import flower_queues, pool, spawning, task
from orchestrator.worker.celery.broker import Broker
from orchestrator.worker.celery.configuration import configuration
from orchestrator.worker.celery.consumer import Consumer, move_to_namespace
from orchestrator.worker.duties.supervisor import Supervisor
from orchestrator.worker.shared import Shared

logger = logging.getLogger("orchestrator")


def install(app: Celery, shared: Shared, own_app: bool = False) -> None:
    """Add the task and the supervisor. It changes no setting of the app, so its own tasks run as before."""
    task.register(app, shared, own_app)
    supervisors: list[Supervisor] = []
    handovers: list[spawning.Handover] = []

    def prepare(sender: Any, **_: Any) -> None:
        if sender.app is not app:
            return
        queues = app.amqp.queues
        try:
            pool.prepare_worker(sender)
            shared.open(sender.hostname)
            if spawning.spawns(sender):
                handovers.append(spawning.Handover(app, shared, functools.partial(_adopt, own_app=own_app)))
            refuse_newer_format(shared)
            if queues._consume_from is None:  # No -Q was given.
                for name in (keys.DEFAULT_QUEUE, *sorted(shared.catalog.queues)):
                    queues.select_add(queues.get(name) or queues.new_missing(name))
            queues.deselect([keys.INBOUND_QUEUE])  # Celery's consumer would drop start messages as unknown tasks.
            shared.queues = move_to_namespace(app, shared)
            shared.catalog.warm_up(shared.settings, lambda queue: (queue or keys.DEFAULT_QUEUE) in shared.queues)
            shared.watched.set(app.conf.worker_send_task_events)
        except OrchestratorError as error:  # Celery would log an Exception here, and start all the same.
            raise SystemExit(str(error)) from None
        except Exception:
            logger.exception("The flows could not be loaded.")
            raise SystemExit(1) from None

    class Supervision(bootsteps.StartStopStep):  # type: ignore[misc]
        """Starts before the consumer, which cannot connect to a full Redis until a sweep has made room."""

        requires = ("celery.worker.components:Pool",)

        def create(self, worker: Any) -> None:
            if handovers:
                worker.pool.options["initargs"] = (handovers.pop(), worker.hostname)

        def start(self, worker: Any) -> None:
            supervisors.append(Supervisor(shared, Consumer(app, shared, worker.consumer)))
            supervisors[-1].start()

    def ready(sender: Any, **_: Any) -> None:
        if sender.app is app:
            supervisors[-1].consuming()
            flows = ", ".join(sorted(shared.catalog.flows)) or "none"
            logger.info("Flows from %s: %s.", places(flow_modules(shared.settings)), flows)
            for warning in shared.catalog.warnings:
                logger.warning("%s", warning)

    def stop(sender: Any, **_: Any) -> None:
        # A step's own `stop` would come before the pool has drained, and running nodes still need the lease.
        if sender.app is app and supervisors:
            supervisors.pop().stop()

    signals.worker_init.connect(prepare, weak=False)
    app.steps["worker"].add(Supervision)
    signals.worker_ready.connect(ready, weak=False)
    signals.worker_shutdown.connect(stop, weak=False)


def refuse_newer_format(shared: Shared) -> None:
    """A Redis that is away is no reason to stop: in a deployment it may simply start later."""
    try:
        shared.store.call(commands.Read(run="", id=""))
    except UnavailableError as error:
        logger.warning("%s Waiting for it.", error)


def create_app(shared: Shared) -> Celery:
    """An app that runs nothing but flows, and is tuned for that."""
    # With no backend named, Celery would take the CELERY_RESULT_BACKEND of another app.
    app = Celery("orchestrator", set_as_current=False, backend="disabled")
    broker = _configure(app, shared)
    flower_queues.install(app)
    install(app, shared, own_app=True)

    def tune(sender: Any, **_: Any) -> None:
        if sender.app is app:
            _tune()

    def warn(sender: Any, **_: Any) -> None:
        if sender.app is app:
            broker().warn_of_overrides()
            # Celery announces a change of default when it loses the connection, although the setting is given.
            warnings.filterwarnings("ignore", r"\s*In Celery 5\.1 we introduced an optional breaking change")

    signals.worker_ready.connect(warn, weak=False)
    signals.worker_init.connect(tune, weak=False)
    return app


def _configure(app: Celery, shared: Shared) -> Callable[[], Broker]:
    broker = functools.cache(lambda: Broker(shared))
    app.amqp.Connection = lambda *arguments, **options: broker().connection(*arguments, **options)
    app.add_defaults(lambda: configuration(shared, broker()))
    return broker


def _tune() -> None:
    # At a warm shutdown each child would wait 30 s for the main process to count its results.
    billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT = 10
    # A replay makes many objects that all stay alive, and collecting every 700 of them is wasted time.
    gc.freeze()
    gc.set_threshold(20_000)


def _adopt(app: Celery, shared: Shared, own_app: bool) -> None:
    """In a spawned pool process: what a forked one would have inherited."""
    if own_app:
        _configure(app, shared)
        _tune()
    # Here Celery gives a task to every app, so an `install` that ran on import may have left one that serves no worker.
    app.tasks.pop(keys.EXECUTE_TASK, None)
    task.register(app, shared, own_app)
