"""Reads a response of OpenAI's Responses API.

A response is a list of items: messages, reasoning, tool calls and others. A stream may send the content of one item
three times: as deltas, in the event that ends the item, and in the event that ends the response. It is taken once.
"""

import base64
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.core.messages import Image, Opaque
from segue.core.records import Usage
from segue.core.replies import Stop
from segue.wire.openai_chat.usage import read_cost
from segue.wire.openai_responses.calls import CUSTOM_TOOL_CALL, read_call_name, read_call_native
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

_STOPS: dict[str, Stop] = {"completed": "stop", "max_output_tokens": "length", "content_filter": "content_filter"}

_TEXT_EVENTS = {"response.output_text.delta", "response.refusal.delta"}
_REASONING_EVENTS = {
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
    "response.reasoning.delta",
}
_FINAL_EVENTS = {"response.completed", "response.incomplete", "response.failed", "response.done"}
_ERROR_EVENTS = {"error", "response.error"}
_IDLE_EVENTS = {"response.created", "response.in_progress", "response.queued", "keepalive", "ping"}
"""The events that do not show that the model is producing output."""


class _Response(Struct):
    status: str | None = None
    output: list[Json] | None = None
    usage: Json | None = None
    incomplete_details: Json | None = None
    error: Any = None


class _Event(Struct, gc=False):
    type: str = ""
    delta: Any = None
    output_index: int | None = None
    item: Json | None = None
    response: _Response | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_response = msgspec.json.Decoder(_Response).decode


class ResponsesDecoder:
    """The `Decoder` for the Responses API."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._open_calls: dict[int | None, PartBuilder] = {}
        """The calls whose items have started and not ended, by their index in the output."""
        self._streamed_types: set[str] = set()
        """The types of item whose text has come as deltas, and must not be taken again from the finished item."""
        self._ended_types: set[str] = set()
        """The types of item that have come in an event of their own, and must not be taken again from the response."""
        self._is_refusal = False

    def event(self, data: bytes) -> None:
        """Read one event of a stream."""
        if data == b"[DONE]":
            return
        event = _decode_event(data)
        event_type = event.type
        if event_type in _TEXT_EVENTS:
            self._streamed_types.add("message")
            self._builder.add_text(event.delta or "")
        elif event_type in _REASONING_EVENTS:
            self._streamed_types.add("reasoning")
            self._builder.add_reasoning(event.delta or "")
        elif event_type == "response.function_call_arguments.delta" and event.output_index in self._open_calls:
            self._builder.add_arguments(self._open_calls[event.output_index], event.delta or "")
        elif event_type == "response.output_item.added" and event.item and event.item.get("type") == "function_call":
            self._open_calls[event.output_index] = self._start_call(event.item)
        elif event_type == "response.output_item.done" and event.item:
            self._ended_types.add(event.item.get("type", ""))
            self._read_item(event.item, event.output_index)
        elif event_type in _FINAL_EVENTS and event.response:
            if not event.response.status:
                event.response.status = event_type.removeprefix("response.")
            self._builder.final_payload = data
            self._read_final_response(event.response)
        elif event_type in _ERROR_EVENTS or event.error:
            raise self._builder.make_error(data)
        elif event_type not in _IDLE_EVENTS:
            self._builder.progress += 1

    def whole(self, data: bytes) -> None:
        """Read a response that was not streamed."""
        response = _decode_response(data)
        if response.output is None:
            raise self._builder.make_error(data)
        self._builder.final_payload = data
        self._read_final_response(response)

    def _read_final_response(self, response: _Response) -> None:
        """Read the usage and the items that have not been read yet, and finish the reply."""
        builder = self._builder
        if response.usage:
            builder.usage = _read_usage(response.usage)
            builder.cost = read_cost(response.usage)
        if response.error or response.status == "failed":
            raise builder.make_error(response.error or {"message": "The response failed"})

        # Some servers send no event for the end of an item, and give the item only here.
        # The deltas that they did send may belong to any item of that type.
        streamed_types = self._streamed_types.copy()
        for index, item in enumerate(response.output or ()):
            if item.get("type", "") not in self._ended_types:
                self._streamed_types |= streamed_types
                self._read_item(item, index)

        details = response.incomplete_details or {}
        builder.finish(details.get("reason") or response.status, _STOPS)
        if self._is_refusal:
            builder.stop = "content_filter"

    def _read_item(self, item: Json, index: int | None) -> None:
        """Read an item that is complete."""
        item_type = item.get("type", "")
        was_streamed = item_type in self._streamed_types
        self._streamed_types.discard(item_type)
        if item_type == "message":
            self._read_message(item, was_streamed)
        elif item_type == "reasoning":
            self._read_reasoning(item, was_streamed)
        elif item_type == "function_call" or self._calls_offered_custom_tool(item):
            self._read_call(item, index)
        elif item_type == "image_generation_call" and item.get("result"):
            self._builder.add_part(_read_image(item))
        else:
            self._builder.add_part(Opaque(item))

    def _read_message(self, item: Json, was_streamed: bool) -> None:
        for part in item.get("content") or ():
            if part.get("type") == "refusal":
                self._is_refusal = True
            if not was_streamed:
                self._builder.add_text(part.get("text") or part.get("refusal") or "")
        self._builder.end_text(_pick_fields(item, ("id", "phase")))

    def _read_reasoning(self, item: Json, was_streamed: bool) -> None:
        if not was_streamed:
            summary = _join_texts(item.get("summary"))
            content = _join_texts(item.get("content"))
            self._builder.add_reasoning(summary if summary == content else summary + content)
        native = _pick_fields(item, ("type", "id", "summary", "content", "encrypted_content"))
        # The API requires `summary` when the item is sent back, even if it is empty.
        self._builder.sign_reasoning({"summary": []} | native)
        self._builder.end_reasoning()

    def _calls_offered_custom_tool(self, item: Json) -> bool:
        return item.get("type") == CUSTOM_TOOL_CALL and read_call_name(item) in self._builder.tools

    def _start_call(self, item: Json) -> PartBuilder:
        name = read_call_name(item)
        if name not in self._builder.tools:
            # A namespace that was sent through `extra` is not among the request's tools, so its calls keep their names.
            name = item.get("name") or ""
        return self._builder.start_tool_call(item.get("call_id"), name)

    def _read_call(self, item: Json, index: int | None) -> None:
        """Read the complete item of a tool call. Its arguments replace any that came as deltas."""
        call = self._open_calls.pop(index, None) or self._start_call(item)
        arguments = item.get("arguments") or ""
        if not any(call.chunks):
            if item["type"] == CUSTOM_TOOL_CALL:
                arguments = {"input": item["input"]}
            self._builder.add_arguments(call, arguments)
        elif arguments and isinstance(arguments, str):
            call.chunks = [arguments]
        call.native = read_call_native(item)
        call.is_incomplete = item.get("status") == "incomplete"


def _read_usage(usage: Json) -> Usage:
    """Read the token counts. Tokens that appear only in the total count as output."""
    input_details = usage.get("input_tokens_details") or {}
    output_details = usage.get("output_tokens_details") or {}
    input_tokens = usage.get("input_tokens") or 0
    total_tokens = usage.get("total_tokens") or 0
    output_tokens = max(usage.get("output_tokens") or 0, total_tokens - input_tokens)
    cache_read = input_details.get("cached_tokens") or 0
    cache_write = input_details.get("cache_write_tokens") or 0
    reasoning = output_details.get("reasoning_tokens") or 0
    return Usage(input_tokens, output_tokens, cache_read, cache_write, reasoning)


def _read_image(item: Json) -> Image:
    image_format = item.get("output_format") or "png"
    native = _pick_fields(item, ("type", "id", "status"))
    return Image(base64.b64decode(item["result"]), f"image/{image_format}", native=native)


def _join_texts(parts: list[Json] | None) -> str:
    return "".join([part.get("text") or "" for part in parts or ()])


def _pick_fields(item: Json, names: tuple[str, ...]) -> Json:
    """Copy the named fields of an item, except those that are missing or empty."""
    return {name: item[name] for name in names if item.get(name)}
