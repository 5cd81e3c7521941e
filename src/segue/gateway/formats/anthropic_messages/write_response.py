"""A reply for a caller of Messages. The carrier travels as the signature of a thinking block."""

from segue.core.json import Json, dumps
from segue.core.messages import Media, Opaque
from segue.core.replies import Reply
from segue.gateway.formats.reasoning_envelope import BLANK
from segue.gateway.formats.writing import HttpError, ResponseWriter, others, whole_calls
from segue.wire.anthropic_messages.encode import API

_STOPS = {"stop": "end_turn", "tool_calls": "tool_use", "content_filter": "refusal"}
_ERRORS = {401: "authentication_error", 402: "billing_error", 403: "permission_error", 404: "not_found_error"}
_ERRORS |= {413: "request_too_large", 429: "rate_limit_error"}
_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{"type":"%s_delta","%s":%s}}\n\n'  # noqa: E501


class MessagesAnswer(ResponseWriter):
    """Content blocks, one open at a time."""

    api = API
    shows = True

    def _event(self, kind: str, **fields: object) -> None:
        self.emit({"type": kind, **fields}, kind)

    def _message(self, usage: Json) -> Json:
        head = {"id": f"msg_{self.id}", "type": "message", "role": "assistant", "model": self.model}
        return head | {"content": self._content, "stop_reason": None, "stop_sequence": None, "usage": usage}

    def _block(self, block: Json) -> None:
        """Write a block that is already whole. Clients take a call's input only from deltas."""
        index, has_input = len(self._content), "input" in block
        self._event("content_block_start", index=index, content_block=block | {"input": {}} if has_input else block)
        if has_input:
            self._more(type="input_json_delta", partial_json=dumps(block["input"]).decode())
        self._end(block)

    def _more(self, **delta: object) -> None:
        self._event("content_block_delta", index=len(self._content), delta=delta)

    def _end(self, block: Json) -> None:
        self._event("content_block_stop", index=len(self._content))
        self._content.append(block)

    def heartbeat(self) -> None:
        self._event("ping")

    def start(self, input: int) -> None:
        self._content: list[Json] = []
        self._event("message_start", message=self._message({"input_tokens": input, "output_tokens": 0}))

    def open(self, thought: bool) -> None:
        block = {"type": "thinking", "thinking": "", "signature": ""} if thought else {"type": "text", "text": ""}
        self._event("content_block_start", index=len(self._content), content_block=block)

    def delta(self, thought: bool, text: str) -> None:
        kind = b"thinking" if thought else b"text"
        self.out.append(_DELTA % (len(self._content), kind, kind, dumps(text)))

    def close(self, thought: bool, text: str, native: Json) -> None:
        if thought:
            self._more(type="signature_delta", signature=(carrier := self.carrier()))
            return self._end({"type": "thinking", "thinking": text, "signature": carrier})
        for citation in native.get("citations", ()):
            self._more(type="citations_delta", citation=citation)
        return self._end({"type": "text", "text": text} | native)

    def part(self, part: Media | Opaque) -> None:
        if isinstance(part, Opaque):
            return self._block(part.native)
        notice = f"[The model made {part.media_type}, which this API cannot carry.]"
        return self._block({"type": "text", "text": notice})

    def finish(self, reply: Reply) -> Json:
        calls, cut = whole_calls(reply)
        # Clients take the last block for the answer, so nothing follows the text unless a call does.
        if calls and (carrier := self.carrier(reply)) != BLANK:
            self._block({"type": "redacted_thinking", "data": carrier})
        for call in calls:
            native = call.native if self.own and call.native else {}
            self._block({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} | native)
        raw = reply.raw_stop if self.own and reply.stop != "tool_calls" else None  # Emulated calls end in `end_turn`.
        reason = "max_tokens" if cut else raw or _STOPS.get(reply.stop, "max_tokens")
        theirs = self.theirs(reply)
        beside = others(theirs, "id", "type", "role", "model", "content", "usage", "delta")
        ending: Json = {"stop_sequence": None} | theirs.get("delta", beside) | {"stop_reason": reason}
        used = reply.usage
        usage = (theirs.get("usage") or {}) | {
            "input_tokens": max(used.input - used.cache_read - used.cache_write, 0),
            "cache_read_input_tokens": used.cache_read,
            "cache_creation_input_tokens": used.cache_write,
            "output_tokens": used.output,
            "output_tokens_details": {"thinking_tokens": used.reasoning},
        }
        self.emit(beside | {"type": "message_delta", "delta": ending, "usage": usage}, "message_delta")
        self._event("message_stop")
        return self._message(usage) | ending

    def fail(self, failure: HttpError) -> None:
        self.emit(self.error(failure), "error")

    @staticmethod
    def error(failure: HttpError) -> Json:
        kind = _ERRORS.get(failure.status, "invalid_request_error" if failure.status < 500 else "api_error")
        # Claude Code compacts its history on these words.
        message = f"prompt is too long: {failure.message}" if failure.kind == "context_length" else failure.message
        return {"type": "error", "error": {"type": kind, "message": message}}
