"""Parsing the `input` of a Responses request."""

from typing import Any

import msgspec
from msgspec import Struct

from segue.core.inputs import media_from_url, parse_part, parse_tool_call
from segue.core.json import Json
from segue.core.messages import File, Media, Opaque, Part, Reasoning, Text, ToolCall, ToolResult
from segue.gateway.formats.fields import drop_nulls, find_unknown_names, require_string
from segue.gateway.formats.openai_responses.ids import GATEWAY_MARK, find_referenced_response
from segue.gateway.formats.reasoning_envelope import EMPTY_ENVELOPE, is_envelope
from segue.gateway.formats.request_builder import UNREADABLE_PART, RequestBuilder
from segue.wire.openai_responses.calls import CUSTOM_TOOL_CALL, read_call_name, read_call_native

_CALL_TYPES = ("function_call", CUSTOM_TOOL_CALL)
_RESULT_TYPES = ("function_call_output", f"{CUSTOM_TOOL_CALL}_output")
_TEXT_PART_TYPES = ("input_text", "output_text", "text")
_PLAIN_MESSAGE_FIELDS = frozenset({"role", "content"})
_MESSAGE_FIELDS = _PLAIN_MESSAGE_FIELDS | {"type", "id", "status"}
_PLAIN_RESULT_FIELDS = frozenset({"type", "call_id", "output"})
_RESULT_FIELDS = _PLAIN_RESULT_FIELDS | {"id", "status"}
_PART_FIELDS = frozenset({"type", "text", "refusal", "input_audio", "image_url", "parsed"})


class _ItemHeader(Struct, gc=False):
    """The fields of an item that tell whose turn it belongs to."""

    type: str | None = None
    role: str | None = None
    call_id: str | None = None


_ITEM_HEADERS = list[_ItemHeader]


class InputParser:
    """Parses the items of one request.

    This format has no turns, only a flat list of items. Each item of the caller becomes one message. Each run of the
    model's items (reasoning, messages, calls) becomes one assistant message.
    """

    def __init__(self, builder: RequestBuilder) -> None:
        self._builder = builder
        self.has_item_references = False
        """Some item only names an item of a stored response. The Vercel AI SDK sends stored turns in this way."""

    def parse(self, items: Any) -> None:
        """Parse the input, which is a string or a list of items, and add its messages to the request."""
        if isinstance(items, str):
            self._builder.add_text("user", items)
            return

        headers = msgspec.convert(items, _ITEM_HEADERS)
        provider_call_ids = self._find_provider_calls(headers)
        model_items: list[Json] = []
        for header, item in zip(headers, items, strict=True):
            if header.type in _RESULT_TYPES:
                is_from_model = header.call_id in provider_call_ids
            else:
                is_from_model = header.role in ("assistant", None) or header.type not in ("message", None)
            if is_from_model:
                model_items.append(drop_nulls(item))
                continue

            if model_items:
                self._parse_model_turn(model_items)
                model_items = []
            if header.type in _RESULT_TYPES:
                self._parse_tool_result(item)
            else:
                self._parse_caller_message(item)
        if model_items:
            self._parse_model_turn(model_items)

    def _find_provider_calls(self, headers: list[_ItemHeader]) -> set[str | None]:
        """Find the call ids whose results only the provider can match, and that so stay in the model's turn.

        These are the ids of items that are not function calls. If the provider holds a part of the conversation, they
        are also the ids of results whose call is not in the request.
        """
        function_call_ids = {header.call_id for header in headers if header.type in _CALL_TYPES}
        if self._builder.references:
            other_ids = {header.call_id for header in headers}
        else:
            other_ids = {header.call_id for header in headers if header.type not in _RESULT_TYPES}
        return other_ids - function_call_ids

    def _parse_caller_message(self, item: Json) -> None:
        if item.keys() == _PLAIN_MESSAGE_FIELDS and item["role"] == "user" and type(item["content"]) is str:
            self._builder.add_text("user", item["content"])
            return
        item = drop_nulls(item)
        unknown_names = find_unknown_names(item, _MESSAGE_FIELDS)
        parts = self._parse_content(item["content"], unknown_names)
        self._builder.add_message(item["role"], parts, [item], unknown_names)

    def _parse_tool_result(self, item: Json) -> None:
        if item.keys() == _PLAIN_RESULT_FIELDS and type(item["output"]) is str and item["call_id"] is not None:
            self._builder.add_tool_result(ToolResult(item["call_id"], item["output"]))
            return
        item = drop_nulls(item)
        unknown_names = find_unknown_names(item, _RESULT_FIELDS)
        content: Any = item["output"]
        if not isinstance(content, str):
            parts = self._parse_content(content, unknown_names)
            content = tuple(UNREADABLE_PART if isinstance(part, Opaque) else part for part in parts)
        self._builder.add_tool_result(ToolResult(item["call_id"], content or ""), item, unknown_names)

    def _parse_model_turn(self, items: list[Json]) -> None:
        """Parse a run of the model's items as one assistant message."""
        parts: list[Part] = []
        envelopes = []
        unknown_names: list[str] = []
        for item in items:
            if "id" in item and GATEWAY_MARK in require_string(item["id"]) and not find_referenced_response(item):
                # The gateway wrote this item, so no provider may be sent its id or its JSON.
                envelopes.append(EMPTY_ENVELOPE)
                del item["id"]

            item_type = item.get("type", "message" if "role" in item else "item_reference")
            if item_type == "message":
                parts.append(self._parse_model_message(item, unknown_names))
            elif item_type in _CALL_TYPES:
                parts.append(_parse_call(item))
            elif item_type == "reasoning":
                if is_envelope(item.get("encrypted_content")):
                    envelopes.append(item["encrypted_content"])
                summaries = [require_string(summary["text"]) for summary in item.get("summary", ())]
                parts.append(Reasoning("".join(summaries), item))
            elif item_type != "image_generation_call" or "id" in item:  # Providers take a picture back only by its id.
                parts.append(self._make_opaque(item))

        if envelopes:
            self._builder.add_restored_message(envelopes, parts, unknown_names)
        else:
            # The original is always needed. The encoder would write other fields, and other spacing in arguments.
            self._builder.add_message("assistant", parts, items, unknown_names)

    def _parse_model_message(self, item: Json, unknown_names: list[str]) -> Text:
        text = item["content"]
        if not isinstance(text, str):
            texts = []
            for part in self._parse_content(item["content"], unknown_names):
                if type(part) is Text:
                    texts.append(part.text)
                elif isinstance(part, Media):
                    unknown_names.append("media in an assistant message")
            text = "".join(texts)

        native = {}
        if "id" in item:
            native["id"] = item["id"]
        if "phase" in item:
            native["phase"] = item["phase"]
        return Text(text, native or None)

    def _parse_content(self, content: Any, unknown_names: list[str]) -> list[Part]:
        """Parse a string or a list of parts. The names of what Segue does not know are added to `unknown_names`."""
        if isinstance(content, str):
            return [Text(content)]
        parts: list[Part] = []
        for part in content:
            part_type = part["type"]
            if part_type in _TEXT_PART_TYPES and type(part.get("text")) is str:
                parts.append(Text(part["text"]))
                unknown_names += find_unknown_names(part, _PART_FIELDS)
            elif part_type == "input_file" and (part.get("file_url") or part.get("file_data")):
                parts.append(_parse_file(part))
            elif part_type in (*_TEXT_PART_TYPES, "refusal", "input_audio") or part.get("image_url"):
                parts.append(parse_part(part))
                unknown_names += find_unknown_names(part, _PART_FIELDS)
            else:
                parts.append(self._make_opaque(part))
                unknown_names.append(require_string(part_type))
        return parts

    def _make_opaque(self, item: Json) -> Opaque:
        if item.get("type") == "item_reference":
            self.has_item_references = True
        return Opaque(item)


def _parse_file(part: Json) -> Part:
    url = part.get("file_url") or part["file_data"]
    if "file_url" not in part and not url.startswith("data:"):
        url = f"data:application/pdf;base64,{url}"
    return media_from_url(url, File, part.get("filename", ""))


def _parse_call(item: Json) -> ToolCall:
    call_id = item["call_id"]
    name = read_call_name(item)
    native = read_call_native(item)
    item.pop("parsed_arguments", None)  # OpenAI's SDK adds this field, and its API refuses it.
    arguments = {"input": require_string(item["input"])} if item["type"] == CUSTOM_TOOL_CALL else item.get("arguments")
    return parse_tool_call(call_id, require_string(name), arguments, native or None)
