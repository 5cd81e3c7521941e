"""Reads a response of Anthropic's Messages API.

A message is a list of content blocks. In a stream, each block has a start, any number of deltas, and a stop. A block of
a whole response is read as a start and a stop with nothing between them.
"""

from typing import Any

import msgspec
from msgspec import Struct

from segue.core.inputs import parse_tool_call
from segue.core.json import Json
from segue.core.messages import Opaque
from segue.core.records import Usage
from segue.core.replies import Stop
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

_STOPS: dict[str, Stop] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_DEFAULT_CALLER = {"type": "direct"}


class _Message(Struct):
    content: list[Json] | None = None
    stop_reason: str | None = None
    usage: Json | None = None


class _Event(Struct, gc=False):
    type: str = ""
    index: int = 0
    delta: Json | None = None
    content_block: Json | None = None
    message: _Message | str | None = None
    usage: Json | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_message = msgspec.json.Decoder(_Message).decode


class _OpenBlock(Struct):
    """A content block between its start and its stop."""

    fields: Json
    """The block as the provider started it, with what the deltas have added to its fields."""
    call: PartBuilder | None = None
    """The tool call, if the block calls one of the request's tools."""
    input_chunks: list[str] = []
    """The JSON text of the input, if the block calls a tool that runs on the server."""


class MessagesDecoder:
    """The `Decoder` for the Messages API."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._open_blocks: dict[int, _OpenBlock] = {}
        self._usage_fields: Json = {}
        self._stop_reason: str | None = None

    def event(self, data: bytes) -> None:
        """Read one event of a stream."""
        if data == b"[DONE]":
            return
        event = _decode_event(data)
        event_type = event.type
        if event_type == "content_block_delta" and event.delta:
            self._read_delta(event.index, event.delta)
        elif event_type == "content_block_start" and event.content_block:
            self._open_blocks[event.index] = self._start_block(event.content_block)
        elif event_type == "content_block_stop" and event.index in self._open_blocks:
            self._end_block(self._open_blocks.pop(event.index))
        elif event_type == "message_start" and isinstance(event.message, _Message):
            self._read_message(event.message)
        elif event_type == "message_delta":
            self._update_usage(event.usage)
            if event.delta and event.delta.get("stop_reason"):
                self._stop_reason = event.delta["stop_reason"]
                self._builder.final_payload = data
                self._finish()
        elif event_type == "message_stop":
            self._finish()
        elif event_type == "error" or event.error:
            raise self._builder.make_error(data)

    def whole(self, data: bytes) -> None:
        """Read a response that was not streamed."""
        message = _decode_message(data)
        if message.content is None:
            raise self._builder.make_error(data)
        self._builder.final_payload = data
        self._read_message(message)
        self._finish()

    def _read_message(self, message: _Message) -> None:
        """Read a whole message, or the usually empty one with which a stream starts."""
        self._update_usage(message.usage)
        self._stop_reason = message.stop_reason
        for fields in message.content or ():
            block = self._start_block(fields)
            self._end_block(block)

    def _start_block(self, fields: Json) -> _OpenBlock:
        builder = self._builder
        builder.progress += 1
        block = _OpenBlock(fields)
        block_type = fields["type"]
        if block_type == "text":
            builder.add_text(fields.get("text") or "")
        elif block_type == "thinking":
            builder.add_reasoning(fields.get("thinking") or "")
        elif block_type == "tool_use":
            block.call = builder.start_tool_call(fields.get("id"), fields["name"], read_call_native(fields))
        return block

    def _read_delta(self, index: int, delta: Json) -> None:
        """Add a delta to the reply, or to the open block at `index`."""
        delta_type = delta.pop("type", None)
        if delta_type == "text_delta":
            self._builder.add_text(delta["text"])
            return
        if delta_type == "thinking_delta":
            self._builder.add_reasoning(delta["thinking"])
            return

        block = self._open_blocks[index]
        self._builder.progress += 1
        if delta_type == "input_json_delta" and block.call:
            self._builder.add_arguments(block.call, delta["partial_json"])
        elif delta_type == "input_json_delta":
            block.input_chunks.append(delta["partial_json"])
        elif delta_type == "citations_delta":
            earlier_citations = block.fields.get("citations") or ()
            block.fields["citations"] = [*earlier_citations, delta["citation"]]
        else:  # This is a signature, the content of a compaction, or a type of delta that is new.
            _merge_delta(block.fields, delta)

    def _end_block(self, block: _OpenBlock) -> None:
        """Add what is known only at the end of a block: citations, a signature, or all of a block of another type."""
        builder = self._builder
        fields = block.fields
        if fields["type"] == "text":
            citations = fields.get("citations")
            builder.end_text({"citations": citations} if citations else None)
            builder.end_reasoning()
        elif fields["type"] in ("thinking", "redacted_thinking"):
            if "data" in fields:
                builder.sign_reasoning({"data": fields["data"]})
            else:
                builder.sign_reasoning({"signature": fields.get("signature") or ""})
            builder.end_reasoning()
        elif block.call:
            if not any(block.call.chunks) and fields.get("input"):
                builder.add_arguments(block.call, fields["input"])
        else:
            if any(block.input_chunks):
                fields["input"] = parse_tool_call("", "", "".join(block.input_chunks)).arguments
            builder.add_part(Opaque(fields))

    def _finish(self) -> None:
        """End the blocks that are still open, in order, and finish the reply."""
        while self._open_blocks:
            first_index = min(self._open_blocks)
            self._end_block(self._open_blocks.pop(first_index))
        self._builder.finish(self._stop_reason, _STOPS)

    def _update_usage(self, usage: Json | None) -> None:
        """Take new token counts. A stream sends running totals, so each replaces the earlier one unless it is empty."""
        if not usage:
            return
        totals = self._usage_fields
        for name, value in usage.items():
            if value or name not in totals:
                totals[name] = value

        builder = self._builder
        builder.usage = _read_usage(totals)
        cache_writes = totals.get("cache_creation") or {}
        builder.hour_writes = cache_writes.get("ephemeral_1h_input_tokens") or 0
        iterations = totals.get("iterations")
        builder.uncounted = _sum_extra_iterations(iterations) if iterations else None


def read_call_native(block: Json) -> Json | None:
    """Read the fields of a `tool_use` block that must go back to the provider with it. Return None if it has none."""
    native = {}
    for name in ("caller", "toolset_name"):
        value = block.get(name)
        if value is not None and value != _DEFAULT_CALLER:
            native[name] = value
    return native or None


def _merge_delta(fields: Json, delta: Json) -> None:
    """Apply a delta to the fields of a block. It extends a field that holds text, and replaces any other."""
    for name, value in delta.items():
        if isinstance(fields.get(name), str):
            fields[name] += value or ""
        else:
            fields[name] = value


def _read_usage(usage: Json) -> Usage:
    """Read token counts. Anthropic leaves cached tokens out of `input_tokens`, while `Usage.input` includes them."""
    cache_read = usage.get("cache_read_input_tokens") or 0
    cache_write = usage.get("cache_creation_input_tokens") or 0
    input_tokens = (usage.get("input_tokens") or 0) + cache_read + cache_write
    output_tokens = usage.get("output_tokens") or 0
    output_details = usage.get("output_tokens_details") or {}
    reasoning = output_details.get("thinking_tokens") or 0
    return Usage(input_tokens, output_tokens, cache_read, cache_write, reasoning)


def _sum_extra_iterations(iterations: list[Json]) -> Usage | None:
    """Add up the server's steps other than the message, such as a compaction. They are billed beside the totals."""
    extra = [_read_usage(iteration) for iteration in iterations if iteration.get("type") != "message"]
    return sum(extra, Usage()) if extra else None
