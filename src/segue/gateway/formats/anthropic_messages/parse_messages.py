"""Parsing the turns of a Messages request."""

from typing import Any

from segue.core.base64 import decode_base64
from segue.core.json import Json
from segue.core.messages import File, Image, Opaque, Part, Reasoning, Text, ToolCall, ToolResult, make_media
from segue.gateway.formats.fields import drop_fields, find_unknown_names, require_string
from segue.gateway.formats.reasoning_envelope import EMPTY_ENVELOPE, is_envelope
from segue.gateway.formats.request_builder import UNREADABLE_PART, RequestBuilder
from segue.wire.anthropic_messages.decode import read_call_native

_CONVERSATION_ROLES = ("user", "assistant")
_TURN_FIELDS = frozenset({"role", "content"})
_PLAIN_TEXT_FIELDS = frozenset({"type", "text"})
_TEXT_FIELDS = _PLAIN_TEXT_FIELDS | {"citations", "parsed_output"}
_PLAIN_THINKING_FIELDS = frozenset({"type", "thinking", "signature"})
_PLAIN_CALL_FIELDS = frozenset({"type", "id", "name", "input"})
_CALL_FIELDS = _PLAIN_CALL_FIELDS | {"caller", "toolset_name"}
_RESULT_FIELDS = frozenset({"type", "tool_use_id", "content", "is_error"})
_MEDIA_FIELDS = frozenset({"type", "source"})


def to_blocks(content: Any) -> list[Json]:
    """Return content as a list of blocks. A string is short for one text block."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return list(content)


def parse_turn(turn: Json, builder: RequestBuilder) -> None:
    """Parse one turn. It becomes one message for each of its tool results, and then one for its other blocks."""
    if turn.keys() == _TURN_FIELDS and turn["role"] in _CONVERSATION_ROLES:
        content = turn["content"]
        if type(content) is str:
            builder.add_text(turn["role"], content)
        elif type(content) is list and len(content) == 1 and _is_plain_text(content[0]):
            builder.add_text(turn["role"], content[0]["text"])
        else:
            _parse_blocks(turn, content, [], builder)
        return

    unknown_names = find_unknown_names(turn, _TURN_FIELDS)
    content = turn.get("content", []) if unknown_names else turn["content"]
    _parse_blocks(turn, to_blocks(content), unknown_names, builder)


def _is_plain_text(block: Json) -> bool:
    return block.keys() == _PLAIN_TEXT_FIELDS and block["type"] == "text" and type(block["text"]) is str


def _parse_blocks(turn: Json, all_blocks: list[Json], unknown_names: list[str], builder: RequestBuilder) -> None:
    """Parse the blocks of a turn. `unknown_names` are the turn's own fields beside its role and its content."""
    other_fields = {name: turn[name] for name in unknown_names} if unknown_names else None
    blocks = []
    parts = []
    envelopes = []
    is_plain = other_fields is None
    for block in all_blocks:
        if None in block.values():
            block = {name: value for name, value in block.items() if value is not None or name == "content"}
        block_type = block["type"]
        if block_type == "tool_result":
            _parse_tool_result(block, builder)
            continue

        part = _parse_plain_block(block)
        if part is None:
            is_plain = False
            part = _parse_block(block, unknown_names)
        blocks.append(block)
        parts.append(part)
        if type(part) is not Text and block_type.endswith("thinking"):
            # Anthropic signs all thinking, so an unsigned block is one that the gateway wrote.
            signature = block.get("signature") or block.get("data") or EMPTY_ENVELOPE
            if is_envelope(signature):
                envelopes.append(signature)

    if not (blocks or other_fields):
        return
    role = turn["role"]
    if envelopes:
        builder.add_restored_message(envelopes, parts, unknown_names)
    elif is_plain and role in _CONVERSATION_ROLES:
        builder.add_message(role, parts)
    else:
        builder.add_message(role, parts, blocks, unknown_names, other_fields)


def _parse_plain_block(block: Json) -> Part | None:
    """Parse a block that the encoder writes as the caller did. Give None for any other block."""
    block_type = block["type"]
    if block_type == "text" and block.keys() == _PLAIN_TEXT_FIELDS:
        return Text(require_string(block["text"]))
    if block_type == "tool_use" and block.keys() == _PLAIN_CALL_FIELDS and type(block["input"]) is dict:
        return ToolCall(require_string(block["id"]), require_string(block["name"]), block["input"])
    if block_type == "thinking" and block.keys() == _PLAIN_THINKING_FIELDS:
        return Reasoning(require_string(block["thinking"]), {"signature": block["signature"]})
    return None


def _parse_tool_result(block: Json, builder: RequestBuilder) -> None:
    unknown_names = find_unknown_names(block, _RESULT_FIELDS)
    content: Any = block.get("content") or ""
    if not isinstance(content, str):
        parts = [_parse_block(inner_block, unknown_names) for inner_block in content]
        content = tuple([part if isinstance(part, (Text, Image, File)) else UNREADABLE_PART for part in parts])
    result = ToolResult(require_string(block["tool_use_id"]), content, bool(block.get("is_error")))
    # The original is needed even for a plain result. The encoder would write its string as a list of blocks.
    builder.add_tool_result(result, [block], unknown_names)


def _parse_block(block: Json, unknown_names: list[str]) -> Part:
    """Parse any block but a tool result. The names of what Segue does not know are added to `unknown_names`."""
    block_type = block["type"]
    if block_type == "text":
        unknown_names += find_unknown_names(block, _TEXT_FIELDS)
        native = {"citations": block["citations"]} if block.get("citations") else None
        return Text(require_string(block["text"]), native)
    if block_type == "thinking":
        return Reasoning(require_string(block["thinking"]), {"signature": block.get("signature")})
    if block_type == "redacted_thinking":
        return Reasoning("", {"data": block["data"]})
    if block_type == "tool_use":
        unknown_names += find_unknown_names(block, _CALL_FIELDS)
        call_id = require_string(block["id"])
        name = require_string(block["name"])
        return ToolCall(call_id, name, dict(block["input"]), native=read_call_native(block))

    source = block.get("source")
    if block_type in ("image", "document") and source and source["type"] in ("url", "base64", "text"):
        unknown_names += find_unknown_names(block, _MEDIA_FIELDS)
        return _parse_media_source(source, Image if block_type == "image" else File)
    unknown_names.append(require_string(block_type))
    return Opaque(drop_fields(block, ("cache_control",)))


def _parse_media_source(source: Json, media_class: type[Image | File]) -> Part:
    if source["type"] == "url":
        return media_class(url=require_string(source["url"]))
    if source["type"] == "text":
        return Text(require_string(source["data"]))
    data = decode_base64(source["data"])
    return make_media(data, require_string(source["media_type"]))
