"""Parsing the `contents` of a generateContent request."""

import itertools
from collections.abc import Iterator
from typing import Any, TypeGuard

from segue.core.base64 import decode_base64
from segue.core.errors import InputError
from segue.core.json import Json
from segue.core.messages import Media, Opaque, Part, Reasoning, Text, ToolCall, ToolResult, make_media
from segue.gateway.formats.fields import find_unknown_names, require_string
from segue.gateway.formats.gemini.field_names import normalize_fields, to_list
from segue.gateway.formats.reasoning_envelope import is_envelope
from segue.gateway.formats.request_builder import RequestBuilder

_THOUGHT_FIELDS = frozenset({"thought", "thoughtSignature"})
_FIELDS_BY_PART_KIND = {kind: _THOUGHT_FIELDS | {kind} for kind in ("text", "functionCall", "inlineData", "fileData")}
"""A part has no type. Its kind is the first of these fields that it has."""
_PLAIN_CALL_FIELDS = frozenset({"name", "args"})
_PLAIN_RESPONSE_FIELDS = frozenset({"id", "name", "response"})
_RESPONSE_FIELDS = _PLAIN_RESPONSE_FIELDS | {"parts"}
_RESULT_WRAPPERS = (["output"], ["result"], ["error"])
"""A function's response must be an object. Callers wrap any other value in an object with one of these fields."""


class ContentsParser:
    """Parses the turns of one request.

    Calls and responses may have no ids in this format. The parser numbers such calls, and finds the call that each
    response answers.
    """

    def __init__(self, builder: RequestBuilder) -> None:
        self._builder = builder
        self._call_numbers = itertools.count(1)
        self._unanswered_ids: dict[str, dict[str, None]] = {}
        """The ids of the calls that await a response, in order, by the name of the function."""

    def parse(self, contents: list[Json]) -> None:
        """Parse all turns, and add their messages to the request.

        Neighbouring turns of the model become one message, because Google's SDK keeps each chunk of a stream as a turn.
        """
        model_parts: list[Json] | None = None
        for content in contents:
            is_from_model = content.get("role") == "model"
            parts = content.get("parts") or []
            if type(parts) is not list:
                parts = to_list(parts)
            if is_from_model:
                if model_parts is None:
                    model_parts = parts
                else:
                    model_parts.extend(parts)
                continue
            if model_parts is not None:
                self._parse_turn("assistant", model_parts)
                model_parts = None
            self._parse_turn("user", parts)
        if model_parts is not None:
            self._parse_turn("assistant", model_parts)

    def _parse_turn(self, role: str, parts: list[Json]) -> None:
        """Add one message for each function response of a turn, and then one for its other parts."""
        if role == "assistant":
            self._unanswered_ids = {}
        if len(parts) == 1 and len(parts[0]) == 1:
            text = parts[0].get("text")
            if type(text) is str:
                self._builder.add_text(role, text)
                return
            response = parts[0].get("functionResponse")
            if _is_plain_response(response):
                call_id = self._find_answered_call(response)
                self._builder.add_tool_result(ToolResult(call_id, response["response"]["output"]))
                return

        parts = list(map(normalize_fields, parts))
        if role == "assistant":
            parts = _join_texts(parts)
        other_parts = []
        for part in parts:
            if "functionResponse" in part:
                self._parse_function_response(part)
            else:
                other_parts.append(part)
        if other_parts:
            self._add_message(role, other_parts)

    def _add_message(self, role: str, wire_parts: list[Json]) -> None:
        parts = []
        envelopes = []
        unknown_names: list[str] = []
        is_plain = True
        for wire_part in wire_parts:
            part = _parse_plain_part(wire_part, self._call_numbers)
            if part is None:
                is_plain = False
                part = _parse_part(wire_part, unknown_names, self._call_numbers)
                signature = wire_part.get("thoughtSignature")
                if is_envelope(signature):
                    envelopes.append(signature)
            parts.append(part)
            if type(part) is ToolCall:
                self._unanswered_ids.setdefault(part.name, {})[part.id] = None

        if envelopes:
            self._builder.add_restored_message(envelopes, parts, unknown_names)
        else:
            self._builder.add_message(role, parts, None if is_plain else wire_parts, unknown_names)

    def _parse_function_response(self, part: Json) -> None:
        response = normalize_fields(part["functionResponse"])
        call_id = self._find_answered_call(response)
        unknown_names = find_unknown_names(response, _RESPONSE_FIELDS)

        value = response.get("response", {})
        field_names = list(value)
        if field_names in _RESULT_WRAPPERS:
            value = next(iter(value.values()))
        content: Any = value if type(value) is str else ToolResult(call_id, value).text
        if "parts" in response:
            attachments = [
                _parse_part(normalize_fields(inner), unknown_names, itertools.count()) for inner in response["parts"]
            ]
            if attachments:
                content = (Text(content), *[media for media in attachments if isinstance(media, Media)])

        result = ToolResult(call_id, content, field_names == ["error"])
        self._builder.add_tool_result(result, part, unknown_names)

    def _find_answered_call(self, response: Json) -> str:
        """Return the id of the call that a response answers, and mark that call as answered.

        That is the call with the response's id, or else the first unanswered call of the same function. If there is no
        such call here, it may be in a stored session. The function's name then stands in for a missing id.
        """
        name = response["name"]
        response_id = response.get("id")
        unanswered_ids = self._unanswered_ids.get(name)
        if not unanswered_ids:
            return require_string(response_id or name)
        call_id = response["id"] if response_id in unanswered_ids else next(iter(unanswered_ids))
        del unanswered_ids[call_id]
        return call_id


def _is_plain_response(response: object) -> TypeGuard[Json]:
    """Tell whether a function's response is one string under `output`, which is how the encoder writes it."""
    if type(response) is not dict or not _PLAIN_RESPONSE_FIELDS.issuperset(response) or response.get("name") is None:
        return False
    value = response.get("response")
    return type(value) is dict and len(value) == 1 and type(value.get("output")) is str


def _join_texts(parts: list[Json]) -> list[Json]:
    """Join each run of plain texts in the model's turn into one part.

    Other formats would put separators between the texts, and would drop those that are blank.
    """
    joined = []
    texts = []
    for part in parts:
        if len(part) == 1 and "text" in part:
            texts.append(part["text"])
            continue
        if texts:
            joined.append({"text": "".join(texts)})
            texts = []
        joined.append(part)
    if texts:
        joined.append({"text": "".join(texts)})
    return joined


def _parse_plain_part(part: Json, call_numbers: Iterator[int]) -> Part | None:
    """Parse a part that the encoder writes as the caller did. Give None for any other part."""
    if len(part) != 1:
        return None
    if "text" in part:
        return Text(require_string(part["text"]))
    call = part.get("functionCall")
    if type(call) is dict and call.keys() == _PLAIN_CALL_FIELDS and type(call["args"]) is dict:
        return ToolCall(_make_call_id(call_numbers), require_string(call["name"]), call["args"])
    return None


def _parse_part(part: Json, unknown_names: list[str], call_numbers: Iterator[int]) -> Part:
    """Parse any part but a function response. The names of what Segue does not know are added to `unknown_names`."""
    signature = part.get("thoughtSignature")
    native = {"thoughtSignature": signature} if signature and not is_envelope(signature) else None

    kind = _find_part_kind(part)
    if kind is None:
        return Opaque(part) if find_unknown_names(part, _THOUGHT_FIELDS) else Text("", native)
    unknown_names += find_unknown_names(part, _FIELDS_BY_PART_KIND[kind])
    if kind == "text":
        text = require_string(part["text"])
        return Reasoning(text, native) if part.get("thought") else Text(text, native)
    if part.get("functionCall"):
        return _parse_call(part["functionCall"], native, call_numbers)
    return _parse_media(normalize_fields(part[kind]))


def _find_part_kind(part: Json) -> str | None:
    for kind in _FIELDS_BY_PART_KIND:
        if kind in part:
            return kind
    return None


def _parse_call(call: Json, native: Json | None, call_numbers: Iterator[int]) -> ToolCall:
    call_id = call.get("id")
    if call_id:
        native = (native or {}) | {"id": call_id}
    else:
        call_id = _make_call_id(call_numbers)
    return ToolCall(require_string(call_id), require_string(call["name"]), dict(call.get("args") or {}), None, native)


def _make_call_id(call_numbers: Iterator[int]) -> str:
    """Make an id of nine letters and digits, which every provider accepts."""
    return f"call{next(call_numbers):05}"


def _parse_media(media: Json) -> Part:
    if not (media.get("data") or media.get("fileUri")):
        raise InputError("A part has no data.")
    data = decode_base64(media.get("data", ""), url_safe=True)
    media_type = require_string(media.get("mimeType", ""))
    return make_media(data, media_type, url=require_string(media.get("fileUri", "")))
