"""Writes a history as the HTTP request that a gateway's caller sends, in each of the four formats."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.workloads import Json, map_call_names

_MAX_TOKENS = 1024
"""Anthropic's format requires a limit."""


class HttpRequest(NamedTuple):
    """A request to a gateway. Its body may hold stamps."""

    path: str
    body: bytes = b""
    method: str = "POST"
    headers: Json = {}


def build_post(path: str, body: Json) -> HttpRequest:
    return HttpRequest(path, json.dumps(body).encode())


def build_chat_request(model: str, history: list[Json], tools: Sequence[Json] = (), **fields: object) -> HttpRequest:
    body = {"model": model, "messages": history, **fields}
    if tools:
        body["tools"] = tools
    return build_post("/v1/chat/completions", body)


def build_request(api: str, model: str, history: list[Json], tools: Sequence[Json] = ()) -> HttpRequest:
    """Build a request in the format `api`. Each message's content must be a string."""
    return _BUILDERS[api](model, history, tools)


def _build_responses_request(model: str, history: list[Json], tools: Sequence[Json]) -> HttpRequest:
    items: list[Json] = []
    for message in history:
        if message["role"] == "tool":
            call_id = message["tool_call_id"]
            items.append({"type": "function_call_output", "call_id": call_id, "output": message["content"]})
        else:
            items.append({"role": message["role"], "content": message["content"]})
        for call in message.get("tool_calls", ()):
            items.append({"type": "function_call", "call_id": call["id"], **call["function"]})

    # No other format has the gateway store the conversation.
    body = {"model": model, "input": items, "store": False}
    if tools:
        body["tools"] = [{"type": "function", **tool["function"]} for tool in tools]
    return build_post("/v1/responses", body)


def _build_anthropic_request(model: str, history: list[Json], tools: Sequence[Json]) -> HttpRequest:
    body: Json = {"model": model, "max_tokens": _MAX_TOKENS, "messages": []}
    for message in history:
        if message["role"] == "system":
            body["system"] = message["content"]
        else:
            body["messages"].append(_convert_to_anthropic(message))
    if tools:
        functions = [tool["function"] for tool in tools]
        body["tools"] = [
            {"name": function["name"], "description": function["description"], "input_schema": function["parameters"]}
            for function in functions
        ]
    return build_post("/v1/messages", body)


def _convert_to_anthropic(message: Json) -> Json:
    if message["role"] == "tool":
        result = {"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [result]}
    blocks = [{"type": "text", "text": message["content"]}]
    for call in message.get("tool_calls", ()):
        arguments = json.loads(call["function"]["arguments"])
        blocks.append({"type": "tool_use", "id": call["id"], "name": call["function"]["name"], "input": arguments})
    return {"role": message["role"], "content": blocks}


def _build_gemini_request(model: str, history: list[Json], tools: Sequence[Json]) -> HttpRequest:
    call_names = map_call_names(history)
    body: Json = {"contents": []}
    for message in history:
        if message["role"] == "system":
            body["systemInstruction"] = {"parts": [{"text": message["content"]}]}
        else:
            body["contents"].append(_convert_to_gemini(message, call_names))
    if tools:
        body["tools"] = [{"functionDeclarations": [tool["function"] for tool in tools]}]
    return build_post(f"/v1beta/models/{model}:generateContent", body)


def _convert_to_gemini(message: Json, call_names: dict[str, str]) -> Json:
    if message["role"] == "tool":
        call_id = message["tool_call_id"]
        result = {"id": call_id, "name": call_names[call_id], "response": {"output": message["content"]}}
        return {"role": "user", "parts": [{"functionResponse": result}]}
    parts = [{"text": message["content"]}]
    for call in message.get("tool_calls", ()):
        arguments = json.loads(call["function"]["arguments"])
        parts.append({"functionCall": {"id": call["id"], "name": call["function"]["name"], "args": arguments}})
    role = "model" if message["role"] == "assistant" else "user"
    return {"role": role, "parts": parts}


_BUILDERS = {
    "openai-chat": build_chat_request,
    "openai-responses": _build_responses_request,
    "anthropic-messages": _build_anthropic_request,
    "gemini": _build_gemini_request,
}
