"""The settings of the Celery app that runs nothing but flows."""

from typing import Any

from orchestrator.store.protocol import keys
from orchestrator.worker.celery.broker import Broker
from orchestrator.worker.shared import Shared


def configuration(shared: Shared, broker: Broker) -> dict[str, Any]:
    on_broker = keys.Keys(shared.settings.namespace).broker_queue
    return broker.settings() | {
        "broker_connection_retry_on_startup": True,
        "broker_connection_max_retries": None,
        "broker_channel_error_retry": True,
        "task_default_queue": on_broker(keys.DEFAULT_QUEUE),
        "event_exchange": on_broker("celeryev"),
        "event_queue_prefix": on_broker("celeryev"),
        "control_exchange": on_broker("celery"),
        "worker_prefetch_multiplier": 1,
        "worker_enable_prefetch_count_reduction": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
        "worker_disable_rate_limits": True,
        "worker_send_task_events": shared.settings.task_events,
        "worker_lost_wait": 1,
        "worker_proc_alive_timeout": 30,
    }
