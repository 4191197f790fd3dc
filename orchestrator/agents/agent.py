"""An agent as a parent: it calls the model, then the tools that the model asked for, until there is an answer."""

import asyncio
from collections.abc import Coroutine, Sequence
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from orchestrator.agents.model_call import ModelCall
from orchestrator.agents.records import Exchange, Prompt, Reply, ToolCall
from orchestrator.agents.tools import Tool, toolbox
from orchestrator.authoring.instance import Instance
from orchestrator.authoring.nodes import BaseNode
from orchestrator.errors import LimitError, MissingCodeError
from orchestrator.values.codec import unpack


class Agent(BaseNode):
    """A model with an instruction and tools. `retry_config` and `timeout` apply to each call, not to the whole."""

    model: Any = Field(repr=False)
    instruction: str = ""
    output_key: str | None = Field(default=None, min_length=1)
    tools: Sequence[Any] = ()
    max_turns: int = Field(default=10, ge=1)
    mode: Literal["single_turn"] = "single_turn"
    rerun_on_resume: bool | None = True

    _kind_: ClassVar[str] = "agent"

    @field_validator("model")
    @classmethod
    def _name_or_object(cls, model: Any) -> Any:
        if not isinstance(model, str) and not hasattr(model, "request"):
            raise ValueError("model is a name, such as 'gemini-flash-latest', or a pydantic-ai model object")
        return model

    @field_validator("tools")
    @classmethod
    def _tools_are_usable(cls, tools: Sequence[Any]) -> Sequence[Any]:
        toolbox(tools, timeout=None)
        return tools

    def _toolbox_(self) -> dict[str, Tool]:
        if "toolbox" not in self._memo_:
            self._memo_["toolbox"] = toolbox(self.tools, self.timeout)
        return self._memo_["toolbox"]  # type: ignore[no-any-return]

    def _model_call(self) -> ModelCall:
        if "model call" not in self._memo_:
            self._memo_["model call"] = ModelCall.of(self)
        return self._memo_["model call"]  # type: ignore[no-any-return]

    def _parts_(self) -> dict[str, BaseNode]:
        return {"model": self._model_call()} | {f"tool {name}": tool.node for name, tool in self._toolbox_().items()}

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
        while True:
            result = await instance.call(self._model_call(), Prompt(input=instance.place.input, turns=turns))
            reply: Reply = unpack(result.output, instance.secrets)
            if not reply["calls"]:
                return self._answer(instance, reply["output"])
            if len(turns) + 1 >= self.max_turns:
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
        if call["name"] not in self._toolbox_():
            raise MissingCodeError(f"{self.name} no longer has the tool {call['name']}")
        return (await instance.call(self._toolbox_()[call["name"]].node, call["input"], given=True)).output

    def _answer(self, instance: Instance, output: Any) -> None:
        instance.set_output(output)
        if self.output_key:
            instance.state[self.output_key] = output
        if self.output_schema in (None, str):
            instance.say("message", output)
