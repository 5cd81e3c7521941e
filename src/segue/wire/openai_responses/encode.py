"""A view as a Responses request."""

from collections.abc import Iterator
from typing import Any

from msgspec import Raw

from segue.catalog.facts import Model
from segue.core.json import Json, dumps
from segue.core.messages import Audio, File, Image, Message, Opaque, Part, Reasoning, Text, ToolCall
from segue.core.tools import Tool
from segue.core.views import View
from segue.wire.encoding import as_written, data_url, input_audio, rename_options, result_of, result_text
from segue.wire.openai_responses.calls import CUSTOM

API = "openai-responses"


def encode(view: View, model: Model, stream: bool) -> Json:
    options = view.options
    body: Json = {"model": model.id, "store": False}
    if isinstance(instructions := as_written(view.messages[0], view), str):
        body["instructions"] = instructions
    body["input"] = _items(view.messages[int("instructions" in body) :], view)
    body |= rename_options(options, {"temperature": "temperature", "top_p": "top_p", "max_tokens": "max_output_tokens"})
    if model.facts.reasoning:
        body["include"] = ["reasoning.encrypted_content"]
    if view.tools:
        body["tools"] = [_tool(tool, view) for tool in view.tools if as_written(tool, view) != {}]
    if choice := options.get("tool_choice"):
        body["tool_choice"] = choice if choice in ("auto", "none", "required") else {"type": "function", "name": choice}
    if view.schema:
        body["text"] = {"format": {"type": "json_schema", "name": "output", "schema": view.schema, "strict": True}}
    if stream:
        body["stream"] = True
    return body


def _tool(tool: Tool, view: View) -> Raw:
    # Unless told otherwise, Responses makes a schema strict, and with that every optional parameter required.
    wire = {"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return Raw(dumps(as_written(tool, view) or wire | {"strict": False}))


def _items(messages: list[Message], view: View) -> list[Json]:
    items: list[Json] = []
    calls: Iterator[ToolCall] = iter(())
    for message in messages:
        if message.role == "tool":
            items.append(_result(message, next(calls), view))
            continue
        calls = iter(message.tool_calls)
        if written := as_written(message, view):
            items += written
        elif message.role == "assistant":
            items += _outputs(message)
        else:
            plain = len(message.parts) == 1 and type(message.parts[0]) is Text
            items.append({"role": message.role, "content": message.text if plain else list(map(_input, message.parts))})
    return items


def _result(message: Message, call: ToolCall, view: View) -> Json:
    result = result_of(message)
    plain = isinstance(result.content, str) or all(isinstance(part, Text) for part in result.parts)
    wire: Json = as_written(message, view) or {
        "output": result_text(result) if plain else list(map(_input, result.parts))
    }
    kind = call.native.get("type", "function_call") if call.native else "function_call"
    return wire | {"type": f"{kind}_output", "call_id": result.call_id}


def _outputs(message: Message) -> list[Any]:
    items = [item for part in message.parts if (item := _output(part))]
    while items and items[-1].get("type") == "reasoning":  # It is refused without the item that it led to.
        items.pop()
    return items or [_output(Text(""))]


def _output(part: Part) -> Json | None:
    if isinstance(part, Text):
        content = [{"type": "output_text", "text": part.text, "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content} | (part.native or {})
    if isinstance(part, ToolCall):
        if part.native and part.native.get("type") == CUSTOM:
            return {"call_id": part.id, "name": part.name, "input": part.arguments.get("input", "")} | part.native
        arguments = dumps(part.arguments).decode()
        return {"type": "function_call", "call_id": part.id, "name": part.name, "arguments": arguments} | (
            part.native or {}
        )
    if isinstance(part, Reasoning) and part.native:
        if part.native.get("encrypted_content"):
            return part.native
        # Nothing is stored, so a bare id would not be found. Open models send their reasoning as plain content.
        return {key: value for key, value in part.native.items() if key != "id"} if part.native.get("content") else None
    if isinstance(part, Image) and part.native:
        return part.native | {"result": part.data}
    return part.native if isinstance(part, Opaque) else None


def _input(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": data_url(part), "detail": "auto"}
    if isinstance(part, Audio):
        return input_audio(part)
    if isinstance(part, File):
        inline = {"filename": part.name or "file.pdf", "file_data": data_url(part)}
        return {"type": "input_file"} | ({"file_url": part.url} if part.url else inline)
    return getattr(part, "native", None) or {}
