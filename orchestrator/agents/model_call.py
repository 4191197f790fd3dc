"""One request to a model, as a leaf."""

import inspect
from collections.abc import Coroutine
from typing import Any, ClassVar, Self

from pydantic import PrivateAttr

from orchestrator.agents.errors import InstructionError, ModelError
from orchestrator.agents.instructions import fill
from orchestrator.agents.options import model_settings
from orchestrator.authoring.context import Context
from orchestrator.authoring.convert import convert
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.retry import RetryConfig
from orchestrator.settings import Settings


class _Retry(RetryConfig):
    """The agent's own, less the errors that waiting cannot mend."""

    def _covers(self, error: BaseException) -> bool:
        lasting = isinstance(error, InstructionError) or (isinstance(error, ModelError) and not error.transient)
        return not lasting and super()._covers(error)


class ModelCall(BaseNode):
    """Workers find it by way of its agent, so neither the model nor its key is ever part of a record."""

    _kind_: ClassVar[str] = "model"
    _agent_: Any = PrivateAttr()

    @classmethod
    def of(cls, agent: BaseNode) -> Self:
        retry = agent.retry_config and _Retry(**dict(agent.retry_config))
        call = cls(name="call_model", retry_config=retry, queue=agent.queue)
        call._agent_ = agent
        return call

    def _identity_(self) -> str:
        return "model call"

    def _warm_up_(self, settings: Settings) -> None:
        if named := self._agent_.model or settings.model:
            from orchestrator.agents import conversation, provider  # noqa: F401

            if isinstance(named, str):
                provider.warm_up(named)

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None]:
        return self._request(instance, arguments["node_input"])

    async def _request(self, instance: Instance, node_input: Any) -> None:
        agent = self._agent_

        def output_of(name: str) -> Any:
            packed = instance.latest_output(name)
            return packed and instance.unpack(packed)

        value = convert(agent.input_schema, node_input["input"], parse_text=True)
        if callable(agent.instruction):
            written = agent.instruction(Context(instance))
            instruction = await written if inspect.isawaitable(written) else written
            if not isinstance(instruction, str):
                raise InstructionError(
                    f"The instruction of {agent.name} gave a {type(instruction).__name__}, not text."
                )
        else:
            instruction = fill(agent.instruction, agent.name, instance.state, value, output_of)
        if not (named := agent.model or instance.settings.model):
            raise ModelError(f"{agent.name} has no model. Give it model=, or set ORCHESTRATOR_MODEL for the workers.")
        try:
            from orchestrator.agents import conversation, provider
        except ImportError as error:
            raise ModelError(
                f"{agent.name} needs the agents extra ({error}). "
                "Run `pip install 'orchestrator[agents]'` where the workers run, and restart them."
            ) from None
        async with provider.connect(named, agent.name, agent.timeout) as model:
            talk = conversation.Conversation(agent.name, agent._toolbox_(), agent.output_schema, agent.mode == "task")
            messages = talk.messages(instruction, value, node_input["turns"])
            settings = model_settings(agent.generate_content_config)
            response = await provider.request(model, messages, talk.parameters(model), agent.timeout, settings)
        # Before the reply is judged: one that is thrown away was paid for too.
        instance.count(
            model_calls=1, input_tokens=response.usage.input_tokens, output_tokens=response.usage.output_tokens
        )
        instance.emit(talk.read(response))
