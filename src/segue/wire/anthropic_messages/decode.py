"""A Messages response as a draft."""

from typing import Any

import msgspec
from msgspec import Struct

from segue.core.inputs import parse_tool_call
from segue.core.json import Json
from segue.core.messages import Opaque
from segue.core.replies import Stop, Usage
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

STOPS: dict[str, Stop] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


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


_event = msgspec.json.Decoder(_Event).decode
_message = msgspec.json.Decoder(_Message).decode


class _Block(Struct):
    """A content block between its start and its stop."""

    wire: Json
    call: PartBuilder | None = None
    json: list[str] = []


class MessagesDecoder:
    def __init__(self, draft: ReplyBuilder) -> None:
        self._draft = draft
        self._open: dict[int, _Block] = {}
        self._counts: Json = {}
        self._reason: str | None = None

    def event(self, data: bytes) -> None:
        if data == b"[DONE]":
            return
        event = _event(data)
        kind = event.type
        if kind == "content_block_delta" and event.delta:
            self._delta(event.index, event.delta)
        elif kind == "content_block_start" and event.content_block:
            self._open[event.index] = self._start(event.content_block)
        elif kind == "content_block_stop" and event.index in self._open:
            self._stop(self._open.pop(event.index))
        elif kind == "message_start" and isinstance(event.message, _Message):
            self._message(event.message)
        elif kind == "message_delta":
            self._usage(event.usage)
            if reason := (event.delta or {}).get("stop_reason"):
                self._reason, self._draft.final_payload = reason, data
                self._finish()
        elif kind == "message_stop":
            self._finish()
        elif kind == "error" or event.error:
            raise self._draft.failure(data)

    def whole(self, data: bytes) -> None:
        message = _message(data)
        if message.content is None:
            raise self._draft.failure(data)
        self._draft.final_payload = data
        self._message(message)
        self._finish()

    def _message(self, message: _Message) -> None:
        self._usage(message.usage)
        self._reason = message.stop_reason
        for block in message.content or ():
            self._stop(self._start(block))

    def _start(self, wire: Json) -> _Block:
        block, draft = _Block(wire), self._draft
        draft.progress += 1
        if wire["type"] == "text":
            draft.text(wire.get("text") or "")
        elif wire["type"] == "thinking":
            draft.reasoning(wire.get("thinking") or "")
        elif wire["type"] == "tool_use":
            block.call = draft.call(wire.get("id"), wire["name"], native_of_call(wire))
        return block

    def _delta(self, index: int, delta: Json) -> None:
        kind = delta.pop("type", None)
        if kind == "text_delta":
            return self._draft.text(delta["text"])
        if kind == "thinking_delta":
            return self._draft.reasoning(delta["thinking"])
        block = self._open[index]
        self._draft.progress += 1
        if kind == "input_json_delta" and block.call:
            self._draft.arguments(block.call, delta["partial_json"])
        elif kind == "input_json_delta":
            block.json.append(delta["partial_json"])
        elif kind == "citations_delta":
            block.wire["citations"] = [*(block.wire.get("citations") or ()), delta["citation"]]
        else:  # A signature, a compaction's content, and whatever comes next.
            for key, value in delta.items():
                before = block.wire.get(key)
                block.wire[key] = before + (value or "") if isinstance(before, str) else value
        return None

    def _stop(self, block: _Block) -> None:
        draft, wire = self._draft, block.wire
        if wire["type"] == "text":
            draft.end_text({"citations": wire["citations"]} if wire.get("citations") else None)
            draft.end_reasoning()
        elif wire["type"] in ("thinking", "redacted_thinking"):
            draft.sign_reasoning(
                {"data": wire["data"]} if "data" in wire else {"signature": wire.get("signature") or ""}
            )
            draft.end_reasoning()
        elif block.call:
            if not any(block.call.chunks) and wire.get("input"):
                draft.arguments(block.call, wire["input"])
        else:
            if any(block.json):
                wire["input"] = parse_tool_call("", "", "".join(block.json)).arguments
            draft.add(Opaque(wire))

    def _finish(self) -> None:
        while self._open:
            self._stop(self._open.pop(min(self._open)))
        self._draft.finish(self._reason, STOPS)

    def _usage(self, usage: Json | None) -> None:
        if usage:
            # Counts in a stream are running totals.
            self._counts |= {key: value for key, value in usage.items() if value or key not in self._counts}
            self._draft.usage = _usage(self._counts)
            self._draft.hour_writes = (self._counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
            apart = [_usage(step) for step in self._counts.get("iterations") or () if step.get("type") != "message"]
            self._draft.uncounted = sum(apart, Usage()) if apart else None


def native_of_call(block: Json) -> Json | None:
    """The fields of a `tool_use` block that must go back with it."""
    return {k: block[k] for k in ("caller", "toolset_name") if block.get(k) not in (None, {"type": "direct"})} or None


def _usage(counts: Json) -> Usage:
    read, written = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    thinking = (counts.get("output_tokens_details") or {}).get("thinking_tokens") or 0
    return Usage(
        (counts.get("input_tokens") or 0) + read + written, counts.get("output_tokens") or 0, read, written, thinking
    )
