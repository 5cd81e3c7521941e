"""A caller's Responses request."""

import itertools
from typing import Any

import msgspec
from msgspec import Raw, Struct

from segue.core.errors import InputError
from segue.core.inputs import media_from_url, parse_part, parse_tool_call
from segue.core.json import Json
from segue.core.messages import File, Media, Message, Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from segue.core.passthrough import Original, Passthrough
from segue.core.tools import Tool
from segue.gateway.formats.openai_chat.parse_request import choose, schema_in
from segue.gateway.formats.parsing import (
    UNREADABLE,
    ParsedRequest,
    Source,
    attach_source,
    each,
    items_of,
    level_of,
    message_from,
    opened,
    rest,
    system_from,
    take,
    text,
    tool_from,
)
from segue.gateway.formats.reasoning_envelope import BLANK, is_carrier
from segue.wire.openai_responses.calls import CUSTOM, flat_name, identified
from segue.wire.openai_responses.encode import API

MINTED = "_segue"
"""What follows the prefix of an id that the gateway made up, and that no provider knows."""
_OUTPUTS = ("function_call_output", f"{CUSTOM}_output")
_ONE_STRING = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class _Head(Struct, gc=False):
    type: str | None = None
    role: str | None = None
    call_id: str | None = None


_heads = msgspec.json.Decoder(list[_Head]).decode


def accept(data: bytes) -> ParsedRequest:
    """The request in a body."""
    body = opened(data, "input")
    passed = Passthrough(api=API, model=text(body.pop("model")))
    accepted = ParsedRequest(
        passed=passed, stream=bool(body.pop("stream", False)), store=body.get("store") is not False
    )
    shown = ("instructions", "tools", "tool_choice", "previous_response_id", "metadata", "parallel_tool_calls")
    accepted.echo = {"response": {name: body[name] for name in shown if name in body}, "tools": {}}
    if body.get("background"):
        raise InputError("`background` is not served. Stream the response instead.")
    if text(body.get("previous_response_id", "")).startswith(f"resp{MINTED}"):
        accepted.previous = body.pop("previous_response_id").removeprefix(f"resp{MINTED}")
    accepted.refers = b'"item_reference"' in data  # The Vercel AI SDK sends no more of a stored turn than these.
    passed.references = [name for name in ("previous_response_id", "conversation", "prompt") if name in body]
    instructions = text(body.pop("instructions", ""))
    system = system_from(accepted.originals, [instructions], Source(instructions))
    accepted.unstored = len(system)
    turns = _turns(body.pop("input", Raw(b"[]")) if passed.references else body.pop("input"), bool(passed.references))
    accepted.messages = system + each(turns, _message, accepted.originals)
    for wire in body.pop("tools", ()):
        _offer(wire, accepted)
    _settings(body, accepted)
    return accepted


def referred(item: Json) -> str:
    """The stored reply, if any, of which an item names a part."""
    return item.get("id", "").partition(MINTED)[2][:24] if item.get("type") == "item_reference" else ""


def _settings(body: Json, accepted: ParsedRequest) -> None:
    passed, options = accepted.passed, accepted.options
    options |= take(body, temperature="temperature", top_p="top_p", max_tokens="max_output_tokens")
    options["user"] = body.get("safety_identifier") or body.get("user")
    if choice := body.pop("tool_choice", None):
        choose(choice, accepted)
    if reasoning := body.pop("reasoning", None):
        passed.reasoning, options["reasoning"] = {"reasoning": reasoning}, level_of(reasoning.get("effort"))
        passed.untranslatable = [
            *passed.untranslatable,
            *([f"reasoning.{name}" for name in rest(reasoning, "effort", "summary")]),
        ]
    settings = dict(body.pop("text", {}))
    if format := settings.pop("format", None):
        passed.output, accepted.schema = {"text": {"format": format}}, schema_in(format)
    if (include := body.pop("include", [])) == ["reasoning.encrypted_content"]:
        passed.managed_fields["include"], include = include, []
    given = {"text": settings, "include": include, "store": body.pop("store", False)}
    passed.fields = body | {name: value for name, value in given.items() if value}


def _offer(wire: Json, accepted: ParsedRequest) -> None:
    if wire["type"] not in ("function", "custom", "namespace"):
        accepted.passed.provider_tools = [*accepted.passed.provider_tools, wire]
        return
    namespace = text(wire["name"]) if wire["type"] == "namespace" else None
    for at, inner in enumerate(wire["tools"] if namespace else [wire]):
        # To a model of this format, the first tool of a namespace brings the others along.
        unknown = rest(inner, "type", "name", "description", "parameters", "format")
        accepted.tools.append(
            tool := _tool(inner, namespace, Source({} if at else wire, tuple(unknown)), accepted.originals)
        )
        accepted.echo["tools"][tool.name] = (namespace, inner["name"], inner["type"] == "custom")


def _tool(wire: Json, namespace: str | None, source: Source, originals: list[Original]) -> Tool:
    name, description = flat_name(namespace, text(wire["name"])), wire.get("description") or ""
    if wire["type"] != "custom":
        return tool_from(originals, source, name, description, wire.get("parameters"))
    description += "\n\nPut the raw input in the string argument `input`."
    if grammar := (wire.get("format") or {}).get("definition"):
        description += f" It must follow this {wire['format'].get('syntax')} grammar:\n{grammar}"
    return tool_from(originals, source, name, description.strip(), _ONE_STRING)


def _turns(given: Raw, held_elsewhere: bool) -> list[bytes]:
    """The input as JSON for each message: an item, or an array for a run of the model's.

    A result counts as the model's where it answers no function call that is here.
    """
    if memoryview(given)[0] == ord('"'):
        return [b'{"role":"user","content":%s}' % given]
    heads = _heads(given)
    calls = {head.call_id for head in heads if head.type in ("function_call", CUSTOM)}
    others = {head.call_id for head in heads if head.type not in _OUTPUTS} - calls

    def by_model(pair: tuple[_Head, bytes]) -> bool:
        if (head := pair[0]).type in _OUTPUTS:
            return head.call_id in others or (held_elsewhere and head.call_id not in calls)
        return head.type not in (None, "message") or head.role in (None, "assistant")

    turns: list[bytes] = []
    for modelled, group in itertools.groupby(zip(heads, items_of(given), strict=True), by_model):
        run = [data for _, data in group]
        turns += [b"[%s]" % b",".join(run)] if modelled else run
    return turns


def _message(turn: Json | list[Json], originals: list[Original]) -> Message:
    items = [{k: v for k, v in item.items() if v is not None} for item in (turn if isinstance(turn, list) else [turn])]
    return _assistant(items, originals) if isinstance(turn, list) else _given(items[0], originals)


def _given(item: Json, originals: list[Original]) -> Message:
    if item.get("type") in _OUTPUTS:
        content: Any = item["output"]
        unknown = rest(item, "type", "id", "status", "call_id", "output")
        if not isinstance(content, str):
            content = tuple(UNREADABLE if isinstance(p, Opaque) else p for p in _content(content, unknown)) or ""
        return attach_source(
            Message("tool", (ToolResult(text(item["call_id"]), content),)), Source(item, tuple(unknown)), originals
        )
    unknown = rest(item, "type", "id", "status", "role", "content")
    parts = _content(item["content"], unknown)
    return message_from(API, originals, item["role"], parts, Source([item], tuple(unknown)))


def _content(content: Any, unknown: list[str]) -> list[Part]:
    if isinstance(content, str):
        return [Text(content)]
    parts: list[Part] = []
    for wire in content:
        if wire["type"] == "input_file" and (url := wire.get("file_url") or wire.get("file_data")):
            bare = "file_url" not in wire and not url.startswith("data:")
            parts.append(
                media_from_url(f"data:application/pdf;base64,{url}" if bare else url, File, wire.get("filename", ""))
            )
        elif wire["type"] in ("input_text", "output_text", "text", "refusal", "input_audio") or wire.get("image_url"):
            parts.append(parse_part(wire))
            unknown += rest(wire, "type", "text", "refusal", "input_audio", "image_url", "parsed")
        else:
            parts.append(Opaque(wire))
            unknown.append(text(wire["type"]))
    return parts


def _assistant(items: list[Json], originals: list[Original]) -> Message:
    parts: list[Part] = []
    carriers, unknown = [], list[str]()
    for item in items:
        kind = item.get("type", "message" if "role" in item else "item_reference")
        if MINTED in text(item.get("id", "")) and not referred(item):
            carriers.append(BLANK)
            del item["id"]
        if kind == "message":
            content = _content(item["content"], unknown)
            unknown += ["media in an assistant message" for part in content if isinstance(part, Media)]
            said = "".join(part.text for part in content if isinstance(part, Text))
            parts.append(Text(said, {key: item[key] for key in ("id", "phase") if key in item} or None))
        elif kind == "reasoning":
            carriers += filter(is_carrier, [item.get("encrypted_content")])
            parts.append(Reasoning("".join(text(piece["text"]) for piece in item.get("summary", ())), item))
        elif kind in ("function_call", CUSTOM):
            parts.append(_call(item))
        elif not (kind == "image_generation_call" and "id" not in item):
            parts.append(Opaque(item))
    return message_from(API, originals, "assistant", parts, Source(items, tuple(unknown)), carriers)


def _call(item: Json) -> ToolCall:
    id, (name, native) = text(item["call_id"]), identified(item)
    item.pop("parsed_arguments", None)  # The SDK's own addition.
    arguments = {"input": text(item["input"])} if item["type"] == CUSTOM else item.get("arguments")
    return parse_tool_call(id, text(name), arguments, native or None)
