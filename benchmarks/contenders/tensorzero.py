"""TensorZero's embedded gateway with no database. Its tools are in its config, so it compiles their schemas once."""

import functools
import json
import os
import tempfile
from collections.abc import Sequence
from typing import Any

from tensorzero import AsyncTensorZeroGateway, TensorZeroGateway

from benchmarks.contenders import AsyncCall, HistoryCall, SyncCall
from benchmarks.workloads import MODEL, SMALL_MESSAGES, Json, list_texts, map_call_names

_SMALL_INPUT = {"messages": SMALL_MESSAGES}

_CONFIG = """
[gateway]
observability.enabled = false
disable_pseudonymous_usage_analytics = true
[models.main]
routing = ["upstream"]
providers.upstream = {{type = "openai", model_name = "{model}", api_base = "{url}", api_key_location = "none"}}
[functions.ask]
type = "chat"
tools = {tool_names}
variants.only = {{type = "chat_completion", model = "main"}}
"""
_TOOL_CONFIG = """
[tools.{name}]
description = "{description}"
parameters = "{name}.json"
"""


def _build_gateway(gateway_class: Any, url: str, tools: Sequence[Json] = (), **options: Any) -> Any:
    """Build a gateway from a config file, beside which each tool's schema has a file of its own."""
    functions = [tool["function"] for tool in tools]
    config = _CONFIG.format(model=MODEL, url=url, tool_names=json.dumps([function["name"] for function in functions]))
    with tempfile.TemporaryDirectory() as folder:
        for function in functions:
            config += _TOOL_CONFIG.format(**function)
            with open(os.path.join(folder, f"{function['name']}.json"), "w") as schema_file:
                json.dump(function["parameters"], schema_file)
        config_path = os.path.join(folder, "tensorzero.toml")
        with open(config_path, "w", encoding="utf-8") as config_file:
            config_file.write(config)
        return gateway_class.build_embedded(config_file=config_path, **options)


def _build_async_gateway(url: str, tools: Sequence[Json] = ()) -> Any:
    return _build_gateway(AsyncTensorZeroGateway, url, tools, async_setup=False)


async def _complete(gateway: Any, model_input: Json) -> str:
    reply = await gateway.inference(function_name="ask", input=model_input)
    return str(reply.content[0].text)


def make_async_call(url: str) -> AsyncCall:
    return functools.partial(_complete, _build_async_gateway(url), _SMALL_INPUT)


def make_sync_call(url: str) -> SyncCall:
    gateway = _build_gateway(TensorZeroGateway, url)
    return lambda: gateway.inference(function_name="ask", input=_SMALL_INPUT).content[0].text


def make_stream_call(url: str) -> AsyncCall:
    gateway = _build_async_gateway(url)

    async def call() -> str:
        stream = await gateway.inference(function_name="ask", input=_SMALL_INPUT, stream=True)
        return "".join([block.text async for chunk in stream for block in chunk.content])

    return call


def make_history_call(url: str, tools: list[Json]) -> HistoryCall:
    return HistoryCall(functools.partial(_complete, _build_async_gateway(url, tools)), _convert_history)


def _convert_history(history: list[Json]) -> Json:
    system_message, *turns = history
    call_names = map_call_names(turns)
    messages = [_convert_message(message, call_names) for message in turns]
    return {"system": system_message["content"], "messages": messages}


def _convert_message(message: Json, call_names: dict[str, str]) -> Json:
    texts = list_texts(message)
    if message["role"] == "tool":
        call_id = message["tool_call_id"]
        result = {"type": "tool_result", "id": call_id, "name": call_names[call_id], "result": "".join(texts)}
        return {"role": "user", "content": [result]}
    blocks = [{"type": "text", "text": text} for text in texts]
    for call in message.get("tool_calls", ()):
        blocks.append({"type": "tool_call", "id": call["id"], **call["function"]})
    return {"role": message["role"], "content": blocks}
