"""One request to a model, as a leaf."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import PrivateAttr

from orchestrator.agents.errors import InstructionError, ModelError
from orchestrator.agents.instructions import fill
from orchestrator.authoring.context import Context
from orchestrator.authoring.convert import convert
from orchestrator.authoring.nodes import BaseNode
from orchestrator.authoring.retry import RetryConfig
from orchestrator.values.codec import unpack

if TYPE_CHECKING:
    from orchestrator.agents.agent import Agent


class _Retry(RetryConfig):
    """The agent's own, less the errors that waiting cannot mend."""

    def _covers(self, error: BaseException) -> bool:
        lasting = isinstance(error, InstructionError) or (isinstance(error, ModelError) and not error.transient)
        return not lasting and super()._covers(error)


class ModelCall(BaseNode):
    """Workers find it by way of its agent, so neither the model nor its key is ever part of a record."""

    _kind: ClassVar[str] = "model"
    _agent: "Agent" = PrivateAttr()

    @classmethod
    def of(cls, agent: "Agent") -> Self:
        retry = agent.retry_config and _Retry(**dict(agent.retry_config))
        call = cls(name="call_model", retry_config=retry, queue=agent.queue)
        call._agent = agent
        return call

    def _identity(self) -> str:
        return "model call"

    async def _run_impl(self, *, ctx: Context, node_input: Any) -> AsyncIterator[Any]:
        agent = self._agent

        def output_of(name: str) -> Any:
            packed = ctx._latest_output(name)
            return packed and unpack(packed, ctx._secrets)

        value = convert(agent.input_schema, node_input["input"], parse_text=True)
        instruction = fill(agent.instruction, agent.name, ctx.state, value, output_of)
        try:
            from orchestrator.agents import conversation, provider
        except ImportError as error:
            raise ModelError(
                f"{agent.name} needs the agents extra ({error}). "
                "Run `pip install 'orchestrator[agents]'` where the workers run, and restart them."
            ) from None
        async with provider.connect(agent.model, agent.name, agent.timeout) as model:
            talk = conversation.Conversation(agent.name, agent._toolbox(), agent.output_schema)
            response = await provider.request(
                model, talk.messages(instruction, value, node_input["turns"]), talk.parameters(model), agent.timeout
            )
        # Before the reply is judged: one that is thrown away was paid for too.
        ctx._count(model_calls=1, input_tokens=response.usage.input_tokens, output_tokens=response.usage.output_tokens)
        yield talk.read(response)
