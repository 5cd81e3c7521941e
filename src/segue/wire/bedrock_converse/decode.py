"""A Converse response as a draft."""

import base64

import msgspec
from msgspec import Struct

from segue.core.errors import ServerError
from segue.core.inputs import parse_tool_call
from segue.core.json import Json
from segue.core.messages import Image, Opaque
from segue.core.replies import Stop, Usage
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

STOPS: dict[str, Stop] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "content_filter",
}

_decode = msgspec.json.Decoder(Json).decode


class _Block(Struct):
    """A content block that has not ended. Text and reasoning have no event that starts them."""

    wire: Json = {}
    call: PartBuilder | None = None
    json: list[str] = []
    signature: list[str] = []
    data: list[bytes] = []


class ConverseDecoder:
    def __init__(self, draft: ReplyBuilder) -> None:
        self._draft = draft
        self._open: dict[int, _Block] = {}

    def event(self, data: bytes) -> None:
        ((kind, event),) = _decode(data).items()
        index = event.get("contentBlockIndex", 0)
        if kind == "contentBlockDelta":
            self._delta(self._open.get(index) or self._open.setdefault(index, _Block()), event["delta"])
        elif kind == "contentBlockStart":
            self._open[index] = self._start(event["start"])
        elif kind == "contentBlockStop" and index in self._open:
            self._stop(self._open.pop(index))
        elif kind == "messageStop":
            self._finish(event.get("stopReason"))
        elif kind == "metadata":
            self._usage(event.get("usage"))
        elif kind == "error" or kind.endswith("Exception"):
            raise self._draft.failure({"code": kind} | event)

    def whole(self, data: bytes) -> None:
        body = _decode(data)
        if "output" not in body:
            raise self._draft.failure(data)
        self._usage(body.get("usage"))
        for wire in body["output"]["message"]["content"]:
            if "text" in wire or "citationsContent" in wire:
                for part in wire.get("citationsContent", {"content": [wire]}).get("content") or ():
                    self._draft.text(part.get("text") or "")
                block = _Block()
            elif reasoning := wire.get("reasoningContent"):
                self._delta(block := _Block(), {"reasoningContent": reasoning.get("reasoningText", reasoning)})
            else:
                block = self._start(wire)
            self._stop(block)
        self._finish(body.get("stopReason"))

    def _start(self, wire: Json) -> _Block:
        self._draft.progress += 1
        use = wire.get("toolUse")
        if use and use.get("type") != "server_tool_use":
            return _Block(wire, self._draft.call(use.get("toolUseId"), use["name"]))
        return _Block(wire)

    def _delta(self, block: _Block, delta: Json) -> None:
        draft = self._draft
        if "text" in delta:
            return draft.text(delta["text"])
        draft.progress += 1
        if reasoning := delta.get("reasoningContent"):
            draft.reasoning(reasoning.get("text") or "")
            block.signature.append(reasoning.get("signature") or "")
            block.data.append(base64.b64decode(reasoning.get("redactedContent") or ""))
        elif "toolUse" in delta and block.call:
            draft.arguments(block.call, delta["toolUse"]["input"])
        elif "toolUse" in delta:
            block.json.append(delta["toolUse"]["input"])
        elif "toolResult" in delta:
            block.wire["toolResult"].setdefault("content", []).extend(delta["toolResult"])
        elif "image" in delta:
            block.data.append(base64.b64decode(delta["image"].get("source", {}).get("bytes", "")))
        return None

    def _stop(self, block: _Block) -> None:
        draft, wire, data = self._draft, block.wire, b"".join(block.data)
        if block.call:
            if given := wire["toolUse"].get("input"):
                draft.arguments(block.call, given)
        elif image := wire.get("image"):
            if data := data or base64.b64decode(image.get("source", {}).get("bytes", "")):
                draft.add(Image(data, f"image/{image['format']}"))
        elif wire:
            if "toolUse" in wire:
                wire["toolUse"].setdefault("input", parse_tool_call("", "", "".join(block.json)).arguments)
            draft.add(Opaque(wire))
        elif data:
            draft.sign_reasoning({"redactedContent": base64.b64encode(data).decode()})
        elif any(block.signature):
            draft.sign_reasoning({"signature": "".join(block.signature)})
        draft.end_text()
        draft.end_reasoning()

    def _finish(self, reason: str | None) -> None:
        if reason in ("malformed_model_output", "malformed_tool_use"):
            raise ServerError(f"The generation failed with {reason}", status=200)
        while self._open:
            self._stop(self._open.pop(min(self._open)))
        self._draft.finish(reason, STOPS)

    def _usage(self, counts: Json | None) -> None:
        if counts:
            read, written = counts.get("cacheReadInputTokens") or 0, counts.get("cacheWriteInputTokens") or 0
            self._draft.usage = Usage(counts["inputTokens"] + read + written, counts["outputTokens"], read, written)
