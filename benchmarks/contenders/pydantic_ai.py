"""Pydantic AI's direct model requests, without an agent."""

from typing import Any

from pydantic_ai import direct
from pydantic_ai import messages as m
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.tools import ToolDefinition

from benchmarks.contenders import Call, SyncCall
from benchmarks.workload import KEY, MODEL, PROMPT, functions, history

_SMALL = [m.ModelRequest.user_text_prompt(PROMPT)]


def _model(url: str) -> Any:
    return OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=KEY))


def _caller(url: str, messages: list[Any], parameters: Any = None) -> Call:
    model = _model(url)

    async def call() -> str:
        return str((await direct.model_request(model, messages, model_request_parameters=parameters)).text)

    return call


def small(url: str) -> Call:
    return _caller(url, _SMALL)


def small_sync(url: str) -> SyncCall:
    model = _model(url)
    return lambda: str(direct.model_request_sync(model, _SMALL).text)


def long(url: str) -> Call:
    messages, name = [], ""
    for given in history():
        role, text = given["role"], given["content"]
        if role == "assistant":
            parts = [m.TextPart(text)]
            for call in given.get("tool_calls", ()):
                name = call["function"]["name"]
                parts.append(m.ToolCallPart(name, call["function"]["arguments"], call["id"]))
            messages.append(m.ModelResponse(parts))
        elif role == "tool":
            messages.append(m.ModelRequest([m.ToolReturnPart(name, text, given["tool_call_id"])]))
        else:
            messages.append(m.ModelRequest([m.UserPromptPart(text) if role == "user" else m.SystemPromptPart(text)]))
    tools = [
        ToolDefinition(name=f["name"], description=f["description"], parameters_json_schema=f["parameters"])
        for f in functions()
    ]
    return _caller(url, messages, ModelRequestParameters(function_tools=tools))


def stream(url: str) -> Call:
    model = _model(url)

    async def call() -> str:
        pieces = []
        async with direct.model_request_stream(model, _SMALL) as events:
            async for event in events:
                if isinstance(event, m.PartDeltaEvent):
                    pieces.append(event.delta.content_delta)
                elif isinstance(event, m.PartStartEvent):
                    pieces.append(event.part.content)
        return "".join(pieces)

    return call
