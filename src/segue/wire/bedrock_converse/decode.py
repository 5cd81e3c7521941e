"""Reads a response of Amazon Bedrock's Converse API.

A message is a list of content blocks. In a stream, each block has deltas and a stop. Blocks of text and of reasoning
have no event that starts them; the other blocks do.
"""

import base64

import msgspec
from msgspec import Struct

from segue.core.errors import ServerError
from segue.core.inputs import parse_tool_call
from segue.core.json import Json
from segue.core.messages import Image, Opaque
from segue.core.records import Usage
from segue.core.replies import Stop
from segue.wire.errors import STATUS_OK
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

_STOPS: dict[str, Stop] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "refusal": "content_filter",
}
_FAILURE_REASONS = ("malformed_model_output", "malformed_tool_use")
"""The stop reasons that report an error."""

_decode_object = msgspec.json.Decoder(Json).decode


class _OpenBlock(Struct):
    """A content block that has not ended."""

    fields: Json = {}
    """The block as the provider started it. It is empty for text and reasoning."""
    call: PartBuilder | None = None
    """The tool call, if the block calls one of the request's tools."""
    input_chunks: list[str] = []
    """The JSON text of the input, if the block calls a tool that runs on the server."""
    signature_chunks: list[str] = []
    binary_chunks: list[bytes] = []
    """The bytes of a picture, or of redacted reasoning."""


class ConverseDecoder:
    """The `Decoder` for the Converse API."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._open_blocks: dict[int, _OpenBlock] = {}

    def event(self, data: bytes) -> None:
        """Read one event of a stream. The framer has made it an object whose only key is the event's type."""
        [(event_type, event)] = _decode_object(data).items()
        index = event.get("contentBlockIndex", 0)
        if event_type == "contentBlockDelta":
            if index not in self._open_blocks:
                self._open_blocks[index] = _OpenBlock()
            self._read_delta(self._open_blocks[index], event["delta"])
        elif event_type == "contentBlockStart":
            self._open_blocks[index] = self._start_block(event["start"])
        elif event_type == "contentBlockStop" and index in self._open_blocks:
            self._end_block(self._open_blocks.pop(index))
        elif event_type == "messageStop":
            self._finish(event.get("stopReason"))
        elif event_type == "metadata":
            self._set_usage(event.get("usage"))
        elif event_type == "error" or event_type.endswith("Exception"):
            raise self._builder.make_error({"code": event_type} | event)

    def whole(self, data: bytes) -> None:
        """Read a response that was not streamed."""
        body = _decode_object(data)
        if "output" not in body:
            raise self._builder.make_error(data)
        self._set_usage(body.get("usage"))
        for fields in body["output"]["message"]["content"]:
            self._read_whole_block(fields)
        self._finish(body.get("stopReason"))

    def _read_whole_block(self, fields: Json) -> None:
        """Read a complete block by the same steps as a streamed one."""
        block = _OpenBlock()
        if "citationsContent" in fields:
            for part in fields["citationsContent"].get("content") or ():
                self._builder.add_text(part.get("text") or "")
        elif "text" in fields:
            self._builder.add_text(fields["text"] or "")
        elif fields.get("reasoningContent"):
            # Readable reasoning is one level deeper here than in a delta. Redacted reasoning is not.
            reasoning = fields["reasoningContent"]
            self._read_delta(block, {"reasoningContent": reasoning.get("reasoningText", reasoning)})
        else:
            block = self._start_block(fields)
        self._end_block(block)

    def _start_block(self, fields: Json) -> _OpenBlock:
        self._builder.progress += 1
        block = _OpenBlock(fields)
        tool_use = fields.get("toolUse")
        if tool_use and tool_use.get("type") != "server_tool_use":
            block.call = self._builder.start_tool_call(tool_use.get("toolUseId"), tool_use["name"])
        return block

    def _read_delta(self, block: _OpenBlock, delta: Json) -> None:
        """Add a delta to the reply, or to its open block."""
        builder = self._builder
        if "text" in delta:
            builder.add_text(delta["text"])
            return

        builder.progress += 1
        reasoning = delta.get("reasoningContent")
        if reasoning:
            builder.add_reasoning(reasoning.get("text") or "")
            if reasoning.get("signature"):
                block.signature_chunks.append(reasoning["signature"])
            if reasoning.get("redactedContent"):
                block.binary_chunks.append(base64.b64decode(reasoning["redactedContent"]))
        elif "toolUse" in delta and block.call:
            builder.add_arguments(block.call, delta["toolUse"]["input"])
        elif "toolUse" in delta:
            block.input_chunks.append(delta["toolUse"]["input"])
        elif "toolResult" in delta:
            result_content = block.fields["toolResult"].setdefault("content", [])
            result_content.extend(delta["toolResult"])
        elif "image" in delta:
            block.binary_chunks.append(_decode_image_bytes(delta["image"]))

    def _end_block(self, block: _OpenBlock) -> None:
        """Add what is known only at the end of a block, and end the current text and reasoning."""
        builder = self._builder
        fields = block.fields
        binary = b"".join(block.binary_chunks)
        if block.call:
            arguments = fields["toolUse"].get("input")
            if arguments:
                builder.add_arguments(block.call, arguments)
        elif fields.get("image"):
            image = fields["image"]
            content = binary or _decode_image_bytes(image)
            if content:
                builder.add_part(Image(content, f"image/{image['format']}"))
        elif fields:
            if "toolUse" in fields:
                streamed_input = parse_tool_call("", "", "".join(block.input_chunks)).arguments
                fields["toolUse"].setdefault("input", streamed_input)
            builder.add_part(Opaque(fields))
        elif binary:
            builder.sign_reasoning({"redactedContent": base64.b64encode(binary).decode()})
        elif block.signature_chunks:
            builder.sign_reasoning({"signature": "".join(block.signature_chunks)})
        builder.end_text()
        builder.end_reasoning()

    def _finish(self, reason: str | None) -> None:
        """End the blocks that are still open, in order, and finish the reply."""
        if reason in _FAILURE_REASONS:
            raise ServerError(f"The generation failed with {reason}", status=STATUS_OK)
        while self._open_blocks:
            first_index = min(self._open_blocks)
            self._end_block(self._open_blocks.pop(first_index))
        self._builder.finish(reason, _STOPS)

    def _set_usage(self, usage: Json | None) -> None:
        """Take the token counts. Bedrock leaves cached tokens out of `inputTokens`; `Usage.input` includes them."""
        if not usage:
            return
        cache_read = usage.get("cacheReadInputTokens") or 0
        cache_write = usage.get("cacheWriteInputTokens") or 0
        input_tokens = usage["inputTokens"] + cache_read + cache_write
        self._builder.usage = Usage(input_tokens, usage["outputTokens"], cache_read, cache_write)


def _decode_image_bytes(image: Json) -> bytes:
    """Decode the bytes in a picture's block or delta. They are empty if it has none."""
    source = image.get("source", {})
    return base64.b64decode(source.get("bytes", ""))
