"""A view as a Messages request."""

from msgspec import Raw

from segue.catalog.facts import Model
from segue.core.json import Json, dumps
from segue.core.messages import (
    Image,
    Media,
    Message,
    Opaque,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    leading_system_messages,
)
from segue.core.tools import Tool
from segue.core.views import View
from segue.wire.encoding import as_written, rename_options, result_of, wants_marks

API = "anthropic-messages"
_MARK = {"cache_control": {"type": "ephemeral"}}
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_ROLES = {"user": "user", "tool": "user", "assistant": "assistant", "system": "system"}


def encode(view: View, model: Model, stream: bool) -> Json:
    options, system = view.options, leading_system_messages(view.messages)
    turns = _turns(view.messages[len(system) :], view)
    body: Json = {"model": model.id, "messages": turns}
    body |= rename_options(options, {"max_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p"})
    marks = model.facts.cache_marks and wants_marks(view, API) and turns[-1]["role"] == "user"
    if len(system) == 1 and not marks and (written := as_written(system[0], view)):
        body["system"] = written
    elif system:
        body["system"] = [block for message in system for block in _blocks(message, view)]
    # One mark for what every session shares, one for the conversation so far.
    for blocks in filter(None, [body.get("system"), turns[-1]["content"]] if marks else ()):
        blocks[-1] = blocks[-1] | _MARK
    if stop := options.get("stop"):
        body["stop_sequences"] = stop
    if view.tools:
        body["tools"] = [_tool(tool, view) for tool in view.tools]
    if choice := options.get("tool_choice"):
        body["tool_choice"] = {"type": _CHOICES[choice]} if choice in _CHOICES else {"type": "tool", "name": choice}
    if view.schema:
        body["output_config"] = {"format": {"type": "json_schema", "schema": view.schema}}
    if stream:
        body["stream"] = True
    return body


def _tool(tool: Tool, view: View) -> Raw:
    wire = {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
    return Raw(dumps(as_written(tool, view) or wire))


def _turns(messages: list[Message], view: View) -> list[Json]:
    turns: list[Json] = []
    for message in messages:
        if (source := view.find_original(message)) and source.other_fields:
            turns.append({"role": _ROLES[message.role], "content": list(_blocks(message, view))} | source.other_fields)
        elif turns and turns[-1]["role"] == _ROLES[message.role] and len(turns[-1]) == 2:
            turns[-1]["content"] += _blocks(message, view)
        else:
            turns.append({"role": _ROLES[message.role], "content": list(_blocks(message, view))})
    return turns


def _blocks(message: Message, view: View) -> list[Json]:
    if not isinstance(written := as_written(message, view), list):
        return [block for part in message.parts if (block := _block(part))]
    return [written[0] | {"tool_use_id": result_of(message).call_id}] if message.role == "tool" else written


def _block(part: Part) -> Json | None:
    if isinstance(part, Text):
        return (
            {"type": "text", "text": part.text} | (part.native or {}) if part.text and not part.text.isspace() else None
        )
    if isinstance(part, Reasoning):
        if part.native is None:  # It came between think tags, so it has no signature.
            return None
        if "data" in part.native:
            return {"type": "redacted_thinking"} | part.native
        return {"type": "thinking", "thinking": part.text} | part.native
    if isinstance(part, ToolCall):
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments} | (part.native or {})
    if isinstance(part, ToolResult):
        content = [block for inner in part.parts if (block := _block(inner))]
        result = {"type": "tool_result", "tool_use_id": part.call_id, "content": content}
        return result | {"is_error": True} if part.is_error else result
    if isinstance(part, Opaque):
        return part.native
    return {"type": "image" if isinstance(part, Image) else "document", "source": _source(part)}


def _source(media: Media) -> Json:
    if media.url:
        return {"type": "url", "url": media.url}
    return {"type": "base64", "media_type": media.media_type, "data": media.data}
