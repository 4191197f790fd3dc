"""`ctx.start_run`, as a leaf."""

import uuid
from typing import Any

from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode


class StartRun(BaseNode):
    """Its idempotency key makes the run's id, so that running it again starts no second run."""

    name: str = "start_run"

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> None:
        order = arguments["node_input"]
        if order["run_id"] is None:
            order["run_id"] = uuid.UUID(instance.idempotency_key).hex
        instance.replay.recorder.host.start_run(order)
        instance.set_output(order["run_id"])

    def _may_be_parent_(self) -> bool:
        return False
