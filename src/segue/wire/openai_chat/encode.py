"""A view as a Chat Completions request."""

from typing import Any

from msgspec import Raw

from segue.catalog.facts import Facts, Model
from segue.core.json import Json, dumps
from segue.core.messages import Audio, File, Image, Message, Part, Reasoning, Text, ToolCall
from segue.core.tools import Tool
from segue.core.views import View
from segue.wire.encoding import (
    as_written,
    data_url,
    input_audio,
    rename_options,
    result_of,
    result_text,
    wants_marks,
)

API = "openai-chat"


def encode(view: View, model: Model, stream: bool) -> Json:
    facts, options = model.facts, view.options
    filler = facts.reasoning_filler if view.thinking else None
    body: Json = {"model": model.id, "messages": [_message(m, view, facts, filler) for m in view.messages]}
    body |= rename_options(options, {"temperature": "temperature", "top_p": "top_p", "stop": "stop"})
    if "max_tokens" in options:
        body[facts.max_tokens_field] = options["max_tokens"]
    if view.tools:
        body["tools"] = [_tool(tool, view) for tool in view.tools]
    if choice := options.get("tool_choice"):
        named = {"type": "function", "function": {"name": choice}}
        body["tool_choice"] = choice if choice in ("auto", "none", "required") else named
    if view.schema:
        schema = {"name": "output", "schema": view.schema, "strict": True}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    if facts.cache_marks and wants_marks(view, API):
        body["cache_control"] = {"type": "ephemeral"}  # OpenRouter's way to ask for Claude's cache.
    if stream:
        body["stream"] = True
        if facts.stream_usage:
            body["stream_options"] = {"include_usage": True}
    return body


def _tool(tool: Tool, view: View) -> Raw:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return Raw(dumps(as_written(tool, view) or {"type": "function", "function": function}))


def _message(message: Message, view: View, facts: Facts, filler: str | None) -> Json:
    role, parts, source = message.role, message.parts, view.find_original(message)
    if source and (written := as_written(message, view)):
        takes = facts.system == "anywhere" if role == "system" else role == "user" and (facts.vision or facts.audio)
        # Dialects differ, so a model that the catalogue knows gets its own wherever that loses nothing.
        if source.unknown_names or takes or facts.window is None:
            return _as_written(written, message, facts, filler)
    if role == "tool":
        result = result_of(message)
        return {"role": role, "tool_call_id": result.call_id, "content": result_text(result)}
    if role == "assistant":
        return _assistant(message, facts, filler)
    texts = [part.text for part in parts if type(part) is Text]
    # Many servers take only a string where there is no media.
    return {"role": role, "content": "\n\n".join(texts) if len(texts) == len(parts) else list(map(_part, parts))}


def _as_written(written: Json, message: Message, facts: Facts, filler: str | None) -> Json:
    if message.role == "tool":
        return written | {"tool_call_id": result_of(message).call_id}
    if message.role != "assistant":
        return written if facts.system == "anywhere" else written | {"role": message.role}
    if facts.window is None and any(type(part) is Reasoning for part in message.parts):
        return written
    # Each dialect refuses the reasoning fields of the others.
    others = {name: value for name, value in written.items() if not name.startswith("reasoning")}
    own = _assistant(message, facts, filler)
    return own | others if facts.window is None else others | own


def _assistant(message: Message, facts: Facts, filler: str | None) -> Json:
    content: Any = message.text
    wire: Json = {"role": "assistant"}
    thought = ""
    for part in message.parts:
        if type(part) is Reasoning:
            wire |= part.native or {}
            thought += part.text
    field = facts.reasoning_field
    if field == "tags" and thought:
        content = f"<think>{thought}</think>\n\n{content}"
    elif field == "content" and thought:
        chunk = {"type": "thinking", "thinking": [{"type": "text", "text": thought}]}
        content = [chunk, {"type": "text", "text": content}] if content else [chunk]
    elif (
        field in ("reasoning", "reasoning_content")
        and (thought or filler is not None)
        and "reasoning_details" not in wire
    ):
        wire[field] = thought or filler
    if message.tool_calls:
        wire["tool_calls"] = [_call(call) for call in message.tool_calls]
    wire["content"] = content or (None if message.tool_calls else "")
    return wire


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": dumps(call.arguments).decode()}
    return {"id": call.id, "type": "function", "function": function} | (call.native or {})


def _part(part: Part) -> Json:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": data_url(part)}}
    if isinstance(part, Audio):
        return input_audio(part)
    if isinstance(part, File):
        return {"type": "file", "file": {"filename": part.name or "file.pdf", "file_data": data_url(part)}}
    return getattr(part, "native", None) or {}
