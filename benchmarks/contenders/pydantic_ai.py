"""Pydantic AI's direct model requests, without an agent."""

import functools
from typing import Any

from pydantic_ai import direct
from pydantic_ai.messages import (
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.tools import ToolDefinition

from benchmarks.contenders import AsyncCall, HistoryCall, SyncCall
from benchmarks.workloads import API_KEY, MODEL, PROMPT, Json, list_texts, map_call_names

_SMALL_MESSAGES = [ModelRequest.user_text_prompt(PROMPT)]


def _open_model(url: str) -> Any:
    return OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url, api_key=API_KEY))


async def _complete(model: Any, messages: list[Any], parameters: Any = None) -> str:
    reply = await direct.model_request(model, messages, model_request_parameters=parameters)
    return str(reply.text)


def make_async_call(url: str) -> AsyncCall:
    return functools.partial(_complete, _open_model(url), _SMALL_MESSAGES)


def make_sync_call(url: str) -> SyncCall:
    model = _open_model(url)
    return lambda: str(direct.model_request_sync(model, _SMALL_MESSAGES).text)


def make_stream_call(url: str) -> AsyncCall:
    model = _open_model(url)

    async def call() -> str:
        texts = []
        async with direct.model_request_stream(model, _SMALL_MESSAGES) as events:
            async for event in events:
                if isinstance(event, PartDeltaEvent):
                    texts.append(event.delta.content_delta)
                elif isinstance(event, PartStartEvent):
                    texts.append(event.part.content)
        return "".join(texts)

    return call


def make_history_call(url: str, tools: list[Json]) -> HistoryCall:
    parameters = ModelRequestParameters(function_tools=[_convert_tool(tool["function"]) for tool in tools])
    return HistoryCall(functools.partial(_complete, _open_model(url), parameters=parameters), _convert_history)


def _convert_tool(function: Json) -> Any:
    return ToolDefinition(
        name=function["name"], description=function["description"], parameters_json_schema=function["parameters"]
    )


def _convert_history(history: list[Json]) -> list[Any]:
    call_names = map_call_names(history)
    return [_convert_message(message, call_names) for message in history]


def _convert_message(message: Json, call_names: dict[str, str]) -> Any:
    role = message["role"]
    texts = list_texts(message)
    if role == "assistant":
        parts = [TextPart(text) for text in texts]
        for call in message.get("tool_calls", ()):
            parts.append(ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"]))
        return ModelResponse(parts)
    if role == "tool":
        call_id = message["tool_call_id"]
        return ModelRequest([ToolReturnPart(call_names[call_id], "".join(texts), call_id)])
    if role == "system":
        return ModelRequest([SystemPromptPart("".join(texts))])
    content = message["content"] if isinstance(message["content"], str) else texts
    return ModelRequest([UserPromptPart(content)])
