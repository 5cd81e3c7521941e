"""Writing a reply as a Messages response. The reasoning envelope travels as the signature of a thinking block."""

from http import HTTPStatus

from segue.core.json import Json, dumps
from segue.core.messages import Media, Opaque, ToolCall
from segue.core.records import Usage
from segue.core.replies import Reply
from segue.gateway.errors import HttpError
from segue.gateway.formats.fields import drop_fields
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.reasoning_envelope import EMPTY_ENVELOPE
from segue.gateway.formats.response_writer import BlockKind, ResponseWriter, decode_provider_fields, find_complete_calls
from segue.wire.anthropic_messages.encode import API

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "content_filter": "refusal"}
_ERROR_TYPE_BY_STATUS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "authentication_error",
    HTTPStatus.PAYMENT_REQUIRED: "billing_error",
    HTTPStatus.FORBIDDEN: "permission_error",
    HTTPStatus.NOT_FOUND: "not_found_error",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "request_too_large",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_error",
}
_FIELDS_SEGUE_WRITES = frozenset({"id", "type", "role", "model", "content", "usage", "delta"})
"""The fields of the provider's message that are not handed on as they are."""
_DELTA_EVENT = (
    b"event: content_block_delta\n"
    b'data: {"type":"content_block_delta","index":%d,"delta":{"type":"%s_delta","%s":%s}}\n\n'
)
"""A stream is mostly deltas, so they are filled into this template, which is faster than encoding a dict."""


class MessagesWriter(ResponseWriter):
    """Writes a reply as content blocks, of which one is open at a time."""

    api = API
    shows_native_fields = True

    def __init__(self, request: ParsedRequest) -> None:
        super().__init__(request)
        self._blocks: list[Json] = []
        """The blocks that are complete. Their number is the index of the open block."""

    def start(self, input_tokens: int) -> None:
        usage = {"input_tokens": input_tokens, "output_tokens": 0}
        self._emit_event("message_start", message=self._build_message(usage))

    def write_block_start(self, kind: BlockKind) -> None:
        if kind == "text":
            self._start_block({"type": "text", "text": ""})
        else:
            self._start_block({"type": "thinking", "thinking": "", "signature": ""})

    def write_delta(self, kind: BlockKind, text: str) -> None:
        field = b"text" if kind == "text" else b"thinking"
        self.output.append(_DELTA_EVENT % (len(self._blocks), field, field, dumps(text)))

    def write_block_end(self, kind: BlockKind, text: str, native: Json) -> None:
        if kind == "text":
            for citation in native.get("citations", ()):
                self._emit_delta(type="citations_delta", citation=citation)
            self._stop_block({"type": "text", "text": text} | native)
        else:
            envelope = self.make_envelope()
            self._emit_delta(type="signature_delta", signature=envelope)
            self._stop_block({"type": "thinking", "thinking": text, "signature": envelope})

    def write_part(self, part: Media | Opaque) -> None:
        if isinstance(part, Opaque):
            self._write_whole_block(part.native)
        else:
            notice = f"[The model made {part.media_type}, which this API cannot carry.]"
            self._write_whole_block({"type": "text", "text": notice})

    def finish(self, reply: Reply) -> Json:
        calls = find_complete_calls(reply)
        # Callers take the last block for the answer. So an envelope may follow the text only if a call follows too.
        if calls:
            envelope = self.make_envelope(reply)
            if envelope != EMPTY_ENVELOPE:
                self._write_whole_block({"type": "redacted_thinking", "data": envelope})
        for call in calls:
            self._write_call(call)

        provider_fields = decode_provider_fields(reply)
        extra_fields = drop_fields(provider_fields, _FIELDS_SEGUE_WRITES)
        # A provider's stream says how it stopped under `delta`. A whole message says so at the top level.
        stop_fields: Json = {"stop_sequence": None} | provider_fields.get("delta", extra_fields)
        stop_fields["stop_reason"] = self._choose_stop_reason(reply, calls)
        usage = (provider_fields.get("usage") or {}) | _build_usage(reply.usage)

        self.emit(extra_fields | {"type": "message_delta", "delta": stop_fields, "usage": usage}, "message_delta")
        self._emit_event("message_stop")
        return self._build_message(usage) | stop_fields

    def write_heartbeat(self) -> None:
        self._emit_event("ping")

    def write_error(self, error: HttpError) -> None:
        self.emit(self.build_error_body(error), "error")

    @staticmethod
    def build_error_body(error: HttpError) -> Json:
        default_type = "api_error" if error.is_server_error else "invalid_request_error"
        error_type = _ERROR_TYPE_BY_STATUS.get(error.status, default_type)
        message = error.message
        if error.kind == "context_length":
            message = f"prompt is too long: {message}"  # Claude Code shortens its history when it sees these words.
        return {"type": "error", "error": {"type": error_type, "message": message}}

    def _choose_stop_reason(self, reply: Reply, complete_calls: list[ToolCall]) -> str:
        if len(complete_calls) < len(reply.message.tool_calls):
            return "max_tokens"
        # The model's own reason is wrong for emulated calls, which end in `end_turn`.
        if self.is_same_format and reply.raw_stop and reply.stop != "tool_calls":
            return reply.raw_stop
        return _STOP_REASONS.get(reply.stop, "max_tokens")

    def _write_call(self, call: ToolCall) -> None:
        block: Json = {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        if self.is_same_format and call.native:
            block |= call.native
        self._write_whole_block(block)

    def _write_whole_block(self, block: Json) -> None:
        if "input" in block:  # Callers read the input of a call only from deltas.
            self._start_block(block | {"input": {}})
            self._emit_delta(type="input_json_delta", partial_json=dumps(block["input"]).decode())
        else:
            self._start_block(block)
        self._stop_block(block)

    def _start_block(self, block: Json) -> None:
        self._emit_event("content_block_start", index=len(self._blocks), content_block=block)

    def _emit_delta(self, **delta: object) -> None:
        self._emit_event("content_block_delta", index=len(self._blocks), delta=delta)

    def _stop_block(self, block: Json) -> None:
        self._emit_event("content_block_stop", index=len(self._blocks))
        self._blocks.append(block)

    def _emit_event(self, event_type: str, **fields: object) -> None:
        self.emit({"type": event_type, **fields}, event_type)

    def _build_message(self, usage: Json) -> Json:
        return {
            "id": f"msg_{self.response_id}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": self._blocks,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
        }


def _build_usage(usage: Usage) -> Json:
    # Unlike Segue, Anthropic does not count cached tokens as input.
    uncached_tokens = max(usage.input - usage.cache_read - usage.cache_write, 0)
    return {
        "input_tokens": uncached_tokens,
        "cache_read_input_tokens": usage.cache_read,
        "cache_creation_input_tokens": usage.cache_write,
        "output_tokens": usage.output,
        "output_tokens_details": {"thinking_tokens": usage.reasoning},
    }
