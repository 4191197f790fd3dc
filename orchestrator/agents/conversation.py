"""Write an agent's records as pydantic-ai's messages, and read the model's reply."""

import re
from typing import Any, Literal

from pydantic import ValidationError
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from orchestrator.agents.errors import ModelError
from orchestrator.agents.records import Exchange, Reply, ToolCall
from orchestrator.agents.shapes import Shape, as_json, as_text
from orchestrator.agents.tools import ANSWER_TOOL, TRANSFER_TOOL, Tool

_NO_INPUT = "Follow your instructions."  # Providers refuse an empty message.
_ASKING = f"What you write goes to a person, who replies. Once you have all that you need, call {ANSWER_TOOL}."
_FENCED = re.compile(r"\s*```(?:json)?(.*)```\s*", re.DOTALL)
_CUT_SHORT = {"length": "ran into its token limit", "content_filter": "was stopped by a filter", "error": "broke off"}


class Conversation:
    def __init__(self, agent: str, tools: dict[str, Tool], output_schema: Any, asks: bool = False) -> None:
        """One that `asks` gives its answer through a tool, and what it writes is a question for a person."""
        self._agent, self._asks = agent, asks
        self._tools = {name: tool for name, tool in tools.items() if not tool.takes_over}
        self._others = {name: tool.description for name, tool in tools.items() if tool.takes_over}
        self._shapes = {name: tool.shape for name, tool in self._tools.items()}
        if self._others:
            self._shapes[TRANSFER_TOOL] = Shape.of(Literal[*self._others], "agent_name", "The sub_agents")
        structured = asks or output_schema not in (None, str)
        what = f"The output_schema of {agent}"
        self._answer = Shape.of(output_schema or str, "response", what) if structured else None

    def messages(self, instruction: str, value: Any, turns: list[Exchange]) -> list[ModelMessage]:
        instructions = "\n\n".join(filter(None, [instruction, _ASKING if self._asks else ""])) or None
        found: list[ModelMessage] = [
            ModelRequest([UserPromptPart(as_text(value) or _NO_INPUT)], instructions=instructions)
        ]
        for turn in turns:
            (response,) = ModelMessagesTypeAdapter.validate_json(turn["response"])
            assert isinstance(response, ModelResponse)
            results = [
                ToolReturnPart(call.tool_name, as_json(result), call.tool_call_id)
                for call, result in zip(response.tool_calls, turn["results"], strict=True)
            ]
            said = [UserPromptPart(turn["answer"] or _NO_INPUT)] if "answer" in turn else []
            found += [response, ModelRequest([*results, *said], instructions=instructions)]
        return found

    def parameters(self, model: Model) -> ModelRequestParameters:
        tools = [
            ToolDefinition(name=name, description=tool.description or None, parameters_json_schema=tool.shape.schema)
            for name, tool in self._tools.items()
        ]
        if self._others:
            offered = " ".join(f"{name}: {about or 'no description'}." for name, about in self._others.items())
            about = f"Hand the whole request to an agent that suits it better, which then answers it. {offered}"
            schema = self._shapes[TRANSFER_TOOL].schema
            tools.append(ToolDefinition(name=TRANSFER_TOOL, description=about, parameters_json_schema=schema))
        if self._answer is None:
            return ModelRequestParameters(function_tools=tools)
        schema = self._answer.schema
        if self._asks:
            end = ToolDefinition(name=ANSWER_TOOL, description="Give the final answer.", parameters_json_schema=schema)
            return ModelRequestParameters(function_tools=[*tools, end])
        # Many servers cannot bind a reply to a schema and offer tools at once. There the answer is one more tool.
        bound = not tools and not isinstance(model, FallbackModel) and model.profile.get("supports_json_schema_output")
        return ModelRequestParameters(
            function_tools=tools,
            output_mode="native" if bound else "auto",
            output_object=OutputObjectDefinition(schema, name=ANSWER_TOOL),
            output_tools=[
                ToolDefinition(
                    name=ANSWER_TOOL, description="Give the final answer.", parameters_json_schema=schema, kind="output"
                )
            ],
        )

    def read(self, response: ModelResponse) -> Reply:
        if problem := _CUT_SHORT.get(response.finish_reason or ""):
            raise ModelError(
                f"The reply to {self._agent} {problem}.", transient=response.finish_reason != "content_filter"
            )
        calls = response.tool_calls
        if calls and not (self._answer and all(call.tool_name == ANSWER_TOOL for call in calls)):
            # `calls` comes first, so that a sensitive argument is known by the time that `response` is stored.
            checked = [self._checked(call, alone=len(calls) == 1) for call in calls]
            return Reply(calls=checked, output=None, response=_stored(response))
        text = _arguments(calls[0]) if calls else response.text
        if not text or text.isspace():
            raise ModelError(f"The model gave {self._agent} an empty reply.", transient=True)
        if self._asks and not calls:
            return Reply(calls=[], output=None, response=_stored(response), question=text)
        if self._answer is None:
            return Reply(calls=[], output=text, response="")
        fenced = _FENCED.fullmatch(text)
        return Reply(calls=[], output=self._answer.typed(fenced[1] if fenced else text), response="")

    def _checked(self, call: ToolCallPart, alone: bool) -> ToolCall:
        name = call.tool_name
        transfers = name == TRANSFER_TOOL and bool(self._others)
        if name in self._shapes and (alone or not transfers):
            try:
                found = ToolCall(name=name, input=self._shapes[name].checked(_arguments(call)), problem=None)
                return found | {"transfer": True} if transfers else found
            except ValidationError as error:
                reasons = "; ".join(
                    f"{'.'.join(map(str, p['loc'])) or 'arguments'}: {p['msg']}" for p in error.errors()
                )
                problem = f"{name} was not run, because its arguments are not valid. {reasons}"
        elif transfers or (name == ANSWER_TOOL and self._answer):
            problem = f"Read the results of the other tools first, then call {name} alone."
        else:
            problem = f"There is no tool named {name!r}. The tools are: {', '.join(self._shapes) or 'none'}."
        return ToolCall(name=name, input=None, problem=problem)


def _stored(response: ModelResponse) -> str:
    return ModelMessagesTypeAdapter.dump_json([response]).decode()


def _arguments(call: ToolCallPart) -> str:
    return (call.args or "{}") if isinstance(call.args, str) else call.args_as_json_str()
