"""TensorZero's embedded gateway with no database. Its tools are in its config, where it compiles their schemas once."""

import json
import os
import tempfile
from typing import Any

from tensorzero import AsyncTensorZeroGateway, TensorZeroGateway

from benchmarks.contenders import Call, SyncCall
from benchmarks.workload import MODEL, SMALL, functions, history

_CONFIG = """
[gateway]
observability.enabled = false
disable_pseudonymous_usage_analytics = true
[models.main]
routing = ["upstream"]
providers.upstream = {{type = "openai", model_name = "{model}", api_base = "{url}", api_key_location = "none"}}
[functions.ask]
type = "chat"
tools = {names}
variants.only = {{type = "chat_completion", model = "main"}}
"""


def _gateway(kind: Any, url: str, tools: list[dict[str, Any]], **options: Any) -> Any:
    config = _CONFIG.format(model=MODEL, url=url, names=json.dumps([tool["name"] for tool in tools]))
    with tempfile.TemporaryDirectory() as folder:
        for tool in tools:
            name = tool["name"]
            config += f'[tools.{name}]\ndescription = "{tool["description"]}"\nparameters = "{name}.json"\n'
            with open(os.path.join(folder, f"{name}.json"), "w") as file:
                json.dump(tool["parameters"], file)
        with open(path := os.path.join(folder, "tensorzero.toml"), "w") as file:
            file.write(config)
        return kind.build_embedded(config_file=path, **options)


def _caller(url: str, given: dict[str, Any], tools: list[dict[str, Any]], stream: bool = False) -> Call:
    gateway = _gateway(AsyncTensorZeroGateway, url, tools, async_setup=False)

    async def call() -> str:
        reply = await gateway.inference(function_name="ask", input=given, stream=stream)
        if stream:
            return "".join([block.text async for chunk in reply for block in chunk.content])
        return str(reply.content[0].text)

    return call


def small(url: str) -> Call:
    return _caller(url, {"messages": SMALL}, [])


def small_sync(url: str) -> SyncCall:
    gateway = _gateway(TensorZeroGateway, url, [])
    return lambda: gateway.inference(function_name="ask", input={"messages": SMALL}).content[0].text


def long(url: str) -> Call:
    system, *turns = history()
    messages, name = [], ""
    for given in turns:
        content = [{"type": "text", "text": given["content"]}]
        for call in given.get("tool_calls", ()):
            name = call["function"]["name"]
            content.append({"type": "tool_call", "id": call["id"], **call["function"]})
        if given["role"] == "tool":
            content = [{"type": "tool_result", "id": given["tool_call_id"], "name": name, "result": given["content"]}]
        messages.append({"role": "assistant" if given["role"] == "assistant" else "user", "content": content})
    return _caller(url, {"system": system["content"], "messages": messages}, functions())


def stream(url: str) -> Call:
    return _caller(url, {"messages": SMALL}, [], stream=True)
