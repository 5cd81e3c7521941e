"""Encoding a view as a request to Anthropic's Messages API."""

from segue.catalog.facts import Model
from segue.core.json import Json
from segue.core.messages import (
    Image,
    Media,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    leading_system_messages,
)
from segue.core.tools import Tool
from segue.core.views import View
from segue.wire.encoding import encode_tools, find_wire_form, get_result, rename_options, should_mark_cache

API = "anthropic-messages"

_OPTION_NAMES = {"max_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p"}
_CHOICE_TYPES = {"auto": "auto", "none": "none", "required": "any"}


def encode(view: View, model: Model, stream: bool) -> Json:
    """Build the body of a Messages request."""
    options = view.options
    system = leading_system_messages(view.messages)
    turns = _encode_turns(view.messages[len(system) :], view)
    body: Json = {"model": model.id, "messages": turns}
    body |= rename_options(options, _OPTION_NAMES)
    marks_cache = model.facts.cache_marks and should_mark_cache(view, API) and turns[-1]["role"] == "user"
    if system:
        body["system"] = _encode_system(system, view, marks_cache)
    if marks_cache:
        _mark_last_block(turns[-1]["content"])  # This mark covers the conversation so far.
    if options.get("stop"):
        body["stop_sequences"] = options["stop"]
    if view.tools:
        body["tools"] = encode_tools(view, _encode_tool)
    if options.get("tool_choice"):
        body["tool_choice"] = _encode_choice(options["tool_choice"])
    if view.schema:
        body["output_config"] = {"format": {"type": "json_schema", "schema": view.schema}}
    if stream:
        body["stream"] = True
    return body


def _encode_system(system: list[Message], view: View, marks_cache: bool) -> object:
    """Encode the system prompt as blocks, or as the caller wrote it, which may be a string."""
    if len(system) == 1 and not marks_cache:
        wire_form = find_wire_form(system[0], view)
        if wire_form:
            return wire_form
    blocks = []
    for message in system:
        blocks += _encode_content(message, find_wire_form(message, view))
    if marks_cache:
        _mark_last_block(blocks)  # This mark covers what every session shares.
    return blocks


def _mark_last_block(blocks: list[Json]) -> None:
    """Ask for the prompt to be cached up to the last of these blocks. The block is copied, as it may be shared."""
    if blocks:
        blocks[-1] = blocks[-1] | {"cache_control": {"type": "ephemeral"}}


def _encode_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def _encode_choice(choice: object) -> Json:
    if choice in _CHOICE_TYPES:
        return {"type": _CHOICE_TYPES[choice]}
    return {"type": "tool", "name": choice}


def _encode_turns(messages: list[Message], view: View) -> list[Json]:
    """Encode messages as turns. Results belong to the user, and neighbours with the same role make one turn."""
    turns: list[Json] = []
    joinable_role = None
    for message in messages:
        role = "user" if message.role == "tool" else message.role
        original = view.find_original(message)
        blocks = _encode_content(message, original.wire if original else None)
        if original and original.other_fields:
            # These fields belong to this message alone, so it shares its turn with no other.
            turns.append({"role": role, "content": blocks, **original.other_fields})
            joinable_role = None
        elif role == joinable_role:
            turns[-1]["content"] += blocks
        else:
            turns.append({"role": role, "content": blocks})
            joinable_role = role
    return turns


def _encode_content(message: Message, wire_form: object) -> list[Json]:
    """Encode a message as a new list of blocks. Use the blocks that the caller wrote, if there are any."""
    if not isinstance(wire_form, list):
        return _encode_parts(message.parts)
    if message.role == "tool":
        return [wire_form[0] | {"tool_use_id": get_result(message).call_id}]  # A repair may have changed the id.
    return list(wire_form)


def _encode_parts(parts: tuple[Part, ...]) -> list[Json]:
    """Encode parts as blocks, and leave out those that the API would refuse."""
    blocks = []
    block: Json
    for part in parts:
        if type(part) is Text:
            if not part.text or part.text.isspace():
                continue
            block = {"type": "text", "text": part.text}
        elif type(part) is ToolCall:
            block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        elif isinstance(part, ToolResult):
            blocks.append(_encode_result(part))
            continue
        elif type(part) is Reasoning:
            if part.native is None:  # It came between think tags, so it has no signature.
                continue
            is_redacted = "data" in part.native
            block = {"type": "redacted_thinking"} if is_redacted else {"type": "thinking", "thinking": part.text}
        elif isinstance(part, Media):
            blocks.append(_encode_media(part))
            continue
        else:
            block = {}  # An opaque part is nothing but its native fields.
        if part.native:
            block |= part.native
        if block:
            blocks.append(block)
    return blocks


def _encode_result(result: ToolResult) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": result.call_id, "content": _encode_parts(result.parts)}
    if result.is_error:
        block["is_error"] = True
    return block


def _encode_media(media: Media) -> Json:
    block_type = "image" if isinstance(media, Image) else "document"
    if media.url:
        return {"type": block_type, "source": {"type": "url", "url": media.url}}
    return {"type": block_type, "source": {"type": "base64", "media_type": media.media_type, "data": media.data}}
