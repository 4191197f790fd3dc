"""A wait for a signal, as a node of a graph."""

import datetime as dt
from collections.abc import Callable, Coroutine
from typing import Any, ClassVar

from pydantic import field_validator

from orchestrator.authoring.convert import convert
from orchestrator.authoring.function import Signature
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.waiting import wait_for_signal
from orchestrator.errors import WorkflowDataError
from orchestrator.values.names import check_name


class SignalNode(BaseNode):
    """Waits for a signal that fits its `output_schema`, and outputs the value."""

    signal: str
    key: Callable[[Any], str] | None = None
    """A function of the node's input. Without one, the key is the run's id."""
    timeout: float | dt.timedelta | None = None  # type: ignore[assignment]
    timeout_route: str | None = None
    """With it, a wait that times out passes its input along this route. Without, it fails with `TimeoutError`."""

    _kind_: ClassVar[str] = "signal"

    @field_validator("signal")
    @classmethod
    def _can_be_sent(cls, signal: str) -> str:
        check_name(signal, "The signal's name")
        return signal

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None]:
        return self._wait(instance, arguments["node_input"])

    async def _wait(self, instance: Instance, value: Any) -> None:
        key = self.key(convert(self._input_type_(), value)) if self.key else instance.place.run
        if key is None:
            raise WorkflowDataError(f"The key function of {self.name} gave None. It must give text.")
        try:
            instance.set_output(await wait_for_signal(instance, self.signal, key, self.output_schema, self.timeout))
        except TimeoutError:
            if self.timeout_route is None:
                raise
            instance.route, instance.delegated = self.timeout_route, instance.place.input

    def _input_type_(self) -> Any:
        if self.input_schema or not self.key:
            return self.input_schema
        signature = Signature.of(self.key)
        return signature.parameters[signature.receiver].annotation if signature.receiver else None

    def _output_type_(self) -> None:
        """The wait has checked the value, and a timeout gives the input."""

    def _own_timeout_(self) -> None:
        return None
