"""An agent as a parent: it calls the model, then the tools that the model asked for, until there is an answer."""

import asyncio
import json
from collections.abc import Callable, Coroutine, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from orchestrator.agents.model_call import ModelCall
from orchestrator.agents.options import allow_subscripts, generation_options, refuse_unsupported
from orchestrator.agents.records import Exchange, Prompt, Reply, ToolCall
from orchestrator.agents.tools import Tool, toolbox
from orchestrator.authoring.events import RequestInput
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import LimitError, MissingCodeError
from orchestrator.values.codec import Packed
from orchestrator.values.digest import dumps


class AskPerson(BaseNode):
    """What an agent in task mode has said, as a request. Its output is the person's reply."""

    _kind_: ClassVar[str] = "question"

    def _may_be_parent_(self) -> bool:
        return False

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> None:
        instance.emit(RequestInput(interrupt_id="reply", message=arguments["node_input"], response_schema=str))


class Agent(BaseNode):
    """A model with an instruction and tools. `retry_config` and `timeout` apply to each call, not to the whole."""

    model: Any = Field(default=None, repr=False)
    """By default the workers' ORCHESTRATOR_MODEL."""
    instruction: str | Callable[..., Any] = ""
    output_key: str | None = Field(default=None, min_length=1)
    tools: Sequence[Any] = ()
    max_turns: int = Field(default=10, ge=1)
    mode: Literal["single_turn", "task"] = "single_turn"
    sub_agents: Sequence[BaseNode] = ()
    generate_content_config: Annotated[dict[str, Any] | None, BeforeValidator(generation_options)] = None
    include_contents: Literal["none"] = "none"
    disallow_transfer_to_parent: Literal[True] = True
    disallow_transfer_to_peers: Literal[True] = True
    rerun_on_resume: bool | None = True

    _kind_: ClassVar[str] = "agent"

    def __init__(self, **fields: Any) -> None:
        refuse_unsupported(fields)
        super().__init__(**fields)

    @field_validator("model")
    @classmethod
    def _name_or_object(cls, model: Any) -> Any:
        if not isinstance(model, str | None) and not hasattr(model, "request"):
            raise ValueError("model is a name, such as 'gemini-flash-latest', or a pydantic-ai model object")
        return model

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        toolbox(self.tools, None, self.sub_agents)
        allow_subscripts(self.output_schema)
        return self

    def _toolbox_(self) -> dict[str, Tool]:
        if "toolbox" not in self._memo_:
            self._memo_["toolbox"] = toolbox(self.tools, self.timeout, self.sub_agents)
        return self._memo_["toolbox"]  # type: ignore[no-any-return]

    def _model_call(self) -> ModelCall:
        if "model call" not in self._memo_:
            self._memo_["model call"] = ModelCall.of(self)
        return self._memo_["model call"]  # type: ignore[no-any-return]

    def _parts_(self) -> dict[str, BaseNode]:
        tools = {f"tool {name}": tool.node for name, tool in self._toolbox_().items()}
        return {"model": self._model_call()} | tools

    # A second attempt of the whole could run a tool twice, so the children get both options.

    def _own_retry_(self) -> None:
        return None

    def _own_timeout_(self) -> None:
        return None

    def _start_(self, instance: Instance, arguments: dict[str, Any]) -> Coroutine[Any, Any, None]:
        return self._converse(instance)

    async def _converse(self, instance: Instance) -> None:
        """Acts on recorded replies alone, so a new instruction, model or schema leaves open runs replayable."""
        turns: list[Exchange] = []
        asked_at = 0
        while True:
            prompt = Prompt(input=instance.place.input, turns=turns)
            reply: Reply = instance.unpack(await self._call(instance, self._model_call(), prompt, tool=False))
            if question := reply.get("question"):
                answer = await instance.call(AskPerson(name="ask_person"), question)
                turns.append(Exchange(response=reply["response"], results=[], answer=answer.output))
                asked_at = len(turns)
                continue
            if not reply["calls"]:
                return self._answer(instance, reply["output"])
            if (first := reply["calls"][0]).get("transfer"):
                output = await self._call(instance, self._tool(first["input"]), instance.place.input, tool=False)
                return self._answer(instance, instance.unpack(output), said=True)
            if len(turns) - asked_at + 1 >= self.max_turns:
                wanted = ", ".join(call["name"] for call in reply["calls"])
                raise LimitError(
                    f"{self.name} had no answer after {self.max_turns} model calls, and still asked for {wanted}. "
                    "Sharpen its instruction, or raise max_turns."
                )
            results = await asyncio.gather(*(self._use(instance, call) for call in reply["calls"]))
            turns.append(Exchange(response=reply["response"], results=results))

    async def _use(self, instance: Instance, call: ToolCall) -> Any:
        if call["problem"]:
            return {"error": call["problem"]}
        return await self._call(instance, self._tool(call["name"]), call["input"], tool=True)

    def _tool(self, name: str) -> BaseNode:
        if name not in self._toolbox_():
            raise MissingCodeError(f"{self.name} no longer has the tool {name}")
        return self._toolbox_()[name].node

    async def _call(self, instance: Instance, node: BaseNode, value: Any, tool: bool) -> Packed:
        """A tool's spec says whose it is, for `ctx.agent_name` and `ctx.function_call_id`. So does a model call's."""
        child = instance.child(node, value, given=tool)
        if tool or isinstance(node, ModelCall):
            child = child._replace(spec=dumps(json.loads(child.spec) | {"agent": self.name, "tool": tool}))
        return instance.open(await instance.replay.call(child)).output

    def _answer(self, instance: Instance, output: Any, said: bool = False) -> None:
        instance.set_output(output)
        if self.output_key:
            instance.state[self.output_key] = output
        if self.output_schema in (None, str) and not said:
            instance.say("message", output)
