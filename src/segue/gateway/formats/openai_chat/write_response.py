"""Writing a reply as a Chat Completions response.

The reasoning envelope travels in `reasoning_details`, the field that OpenRouter uses for encrypted reasoning.
"""

from segue.core.json import Json, dumps
from segue.core.messages import Image, Media, Opaque, ToolCall
from segue.core.records import Usage
from segue.core.replies import Reply
from segue.gateway.formats.fields import drop_fields
from segue.gateway.formats.openai_errors import build_openai_error
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.reasoning_envelope import EMPTY_ENVELOPE
from segue.gateway.formats.response_writer import BlockKind, ResponseWriter, decode_provider_fields, encode_arguments
from segue.wire.encoding import encode_data_url
from segue.wire.openai_chat.encode import API

_CHUNK_OBJECT = "chat.completion.chunk"
_DELTA_EVENT = b'data: %s,"choices":[{"index":0,"delta":{"%s":%s},"finish_reason":null}]}\n\n'
"""A stream is mostly deltas, so they are filled into this template, which is faster than encoding a dict."""
_MESSAGE_FIELDS_SEGUE_WRITES = frozenset(
    "role content refusal reasoning reasoning_content reasoning_details tool_calls function_call images audio "
    "extra_content".split()
)
"""The fields of the provider's message that are not handed on, because Segue writes their content itself."""


class ChatWriter(ResponseWriter):
    """Writes a reply as one message. The format has no blocks, so the order of the parts is lost."""

    api = API
    build_error_body = staticmethod(build_openai_error)

    def __init__(self, request: ParsedRequest) -> None:
        super().__init__(request)
        self._message: Json = {"role": "assistant", "content": None}
        self._chunk_opening = b""
        """The JSON of the fields that every chunk starts with, without the closing brace."""

    def start(self, input_tokens: int) -> None:
        if self.request.stream:
            self._chunk_opening = dumps(self._build_header(_CHUNK_OBJECT)).removesuffix(b"}")
            self._emit_delta({"role": "assistant", "content": ""})

    def write_delta(self, kind: BlockKind, text: str) -> None:
        field = b"content" if kind == "text" else b"reasoning_content"
        self.output.append(_DELTA_EVENT % (self._chunk_opening, field, dumps(text)))

    def write_block_end(self, kind: BlockKind, text: str, native: Json) -> None:
        if text:
            field = "content" if kind == "text" else "reasoning_content"
            self._message[field] = (self._message.get(field) or "") + text

    def write_part(self, part: Media | Opaque) -> None:
        if isinstance(part, Image):
            images = self._message.setdefault("images", [])
            image = {"type": "image_url", "image_url": {"url": encode_data_url(part)}, "index": len(images)}
            images.append(image)
            self._emit_delta({"images": [image]})
        elif isinstance(part, Media):
            audio = {"id": f"audio_{self.response_id}", "data": part.data, "expires_at": 0, "transcript": ""}
            self._message["audio"] = audio
            self._emit_delta({"audio": audio})

    def finish(self, reply: Reply) -> Json:
        self._write_envelope(reply)
        for index, call in enumerate(reply.message.tool_calls):
            self._write_call(index, call)

        provider_fields = decode_provider_fields(reply)
        provider_choice = provider_fields["choices"][0] if provider_fields else {}
        provider_message = provider_choice.get("delta" if self.request.stream else "message") or {}
        provider_usage = provider_fields.pop("usage", None) or {}

        extra_message_fields = drop_fields(provider_message, _MESSAGE_FIELDS_SEGUE_WRITES)
        finish_reason = "length" if reply.stop == "other" else reply.stop
        choice = drop_fields(provider_choice, ("message", "delta")) | {"index": 0, "finish_reason": finish_reason}
        usage = provider_usage | _build_usage(reply.usage)

        if self.request.stream:
            header = self._build_header(_CHUNK_OBJECT)
            self.emit(provider_fields | header | {"choices": [choice | {"delta": extra_message_fields}]})
            if self.request.include_usage:
                self.emit(header | {"choices": [], "usage": usage})
            self.output.append(b"data: [DONE]\n\n")

        choice = {"native_finish_reason": reply.raw_stop} | choice | {"message": self._message | extra_message_fields}
        return provider_fields | self._build_header("chat.completion") | {"choices": [choice], "usage": usage}

    def _write_envelope(self, reply: Reply) -> None:
        envelope = self.make_envelope(reply)
        if envelope != EMPTY_ENVELOPE:
            details = [{"type": "reasoning.encrypted", "data": envelope, "index": 0}]
            self._message["reasoning_details"] = details
            self._emit_delta({"reasoning_details": details})

    def _write_call(self, index: int, call: ToolCall) -> None:
        function = {"name": call.name, "arguments": encode_arguments(call)}
        wire_call: Json = {"id": call.id, "type": "function", "function": function}
        self._message.setdefault("tool_calls", []).append(wire_call)
        self._emit_delta({"tool_calls": [wire_call | {"index": index}]})

    def _emit_delta(self, delta: Json) -> None:
        if self.request.stream:
            choice = {"index": 0, "delta": delta, "finish_reason": None}
            self.emit(self._build_header(_CHUNK_OBJECT) | {"choices": [choice]})

    def _build_header(self, object_type: str) -> Json:
        """Build the fields that a body and every chunk start with."""
        return {
            "id": f"chatcmpl-{self.response_id}",
            "object": object_type,
            "created": self.created_at,
            "model": self.model,
        }


def _build_usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
