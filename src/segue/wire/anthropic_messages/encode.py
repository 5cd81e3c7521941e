"""Encoding a view as a request to Anthropic's Messages API."""

from collections.abc import Sequence

from msgspec import Struct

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


class _TextBlock(Struct, gc=False, tag_field="type", tag="text"):
    """A block of text that has no other fields."""

    text: str


_Block = _TextBlock | Json


class _Turn(Struct, gc=False):
    """An item of `messages` that has no other fields."""

    role: str
    content: Sequence[_Block]


def encode(view: View, model: Model, stream: bool) -> Json:
    """Build the body of a Messages request."""
    options = view.options
    system = leading_system_messages(view.messages)
    ends_with_user = view.messages[-1].role in ("user", "tool")
    marks_cache = model.facts.cache_marks and ends_with_user and should_mark_cache(view, API)
    turns = _encode_turns(view.messages[len(system) :], view, marks_cache)
    body: Json = {"model": model.id, "messages": turns}
    body |= rename_options(options, _OPTION_NAMES)
    if system:
        body["system"] = _encode_system(system, view, marks_cache)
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


def _mark_last_block(blocks: list[_Block]) -> None:
    """Ask for the prompt to be cached up to the last of these blocks. The block is copied, as it may be shared."""
    if not blocks:
        return
    last = blocks[-1]
    fields = {"type": "text", "text": last.text} if isinstance(last, _TextBlock) else last
    blocks[-1] = fields | {"cache_control": {"type": "ephemeral"}}


def _encode_tool(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}


def _encode_choice(choice: object) -> Json:
    if choice in _CHOICE_TYPES:
        return {"type": _CHOICE_TYPES[choice]}
    return {"type": "tool", "name": choice}


def _encode_turns(messages: list[Message], view: View, marks_cache: bool) -> list[_Turn | Json]:
    """Encode messages as turns. Results belong to the user, and neighbours with the same role make one turn."""
    turns: list[_Turn | Json] = []
    open_turn = None
    last_blocks: list[_Block] = []
    for message in messages:
        role = "user" if message.role == "tool" else message.role
        original = view.find_original(message)
        blocks = _encode_content(message, original.wire if original else None)
        if original and original.other_fields:
            # These fields belong to this message alone, so it shares its turn with no other.
            turns.append({"role": role, "content": blocks, **original.other_fields})
            open_turn = None
            last_blocks = blocks
        elif open_turn and open_turn.role == role:
            last_blocks += blocks
            open_turn.content = last_blocks
        else:
            open_turn = _Turn(role, tuple(blocks))
            turns.append(open_turn)
            last_blocks = blocks
    if marks_cache:
        _mark_last_block(last_blocks)  # This mark covers the conversation so far.
        if open_turn:
            open_turn.content = last_blocks
    return turns


def _encode_content(message: Message, wire_form: object) -> list[_Block]:
    """Encode a message as a new list of blocks. Use the blocks that the caller wrote, if there are any."""
    if not isinstance(wire_form, list):
        return _encode_parts(message.parts)
    if message.role == "tool":
        return [wire_form[0] | {"tool_use_id": get_result(message).call_id}]  # A repair may have changed the id.
    return list(wire_form)


def _encode_parts(parts: tuple[Part, ...]) -> list[_Block]:
    """Encode parts as blocks, and leave out those that the API would refuse."""
    blocks: list[_Block] = []
    for part in parts:
        if type(part) is not Text:
            block = _encode_other_part(part)
            if block:
                blocks.append(block)
        elif not part.text or part.text.isspace():
            continue
        elif part.native:
            blocks.append({"type": "text", "text": part.text, **part.native})
        else:
            blocks.append(_TextBlock(part.text))
    return blocks


def _encode_other_part(part: Part) -> Json | None:
    """Encode a part that is not text. Return None for one that cannot be sent."""
    if type(part) is ToolCall:
        block = {"type": "tool_use", "id": part.id, "name": part.name, "input": part.arguments}
        return block | part.native if part.native else block
    if isinstance(part, ToolResult):
        return _encode_result(part)
    if isinstance(part, Reasoning):
        return _encode_reasoning(part)
    if isinstance(part, Media):
        return _encode_media(part)
    return part.native


def _encode_reasoning(reasoning: Reasoning) -> Json | None:
    if reasoning.native is None:  # It came between think tags, so it has no signature.
        return None
    if "data" in reasoning.native:
        return {"type": "redacted_thinking", **reasoning.native}
    return {"type": "thinking", "thinking": reasoning.text, **reasoning.native}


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
