"""A reply for a caller of Chat Completions. The carrier travels in `reasoning_details`, as OpenRouter's data does."""

from segue.core.json import Json, dumps
from segue.core.messages import Image, Media, Opaque
from segue.core.replies import Reply
from segue.gateway.formats.reasoning_envelope import BLANK
from segue.gateway.formats.writing import HttpError, ResponseWriter, arguments_of, others
from segue.wire.encoding import data_url
from segue.wire.openai_chat.encode import API

_WRITTEN = (
    "role content refusal reasoning reasoning_content reasoning_details tool_calls function_call images audio".split()
)
_WRITTEN += ["extra_content"]
_TYPES = {401: "authentication_error", 402: "insufficient_quota", 403: "permission_error", 429: "rate_limit_error"}
_CODES = {"context_length": "context_length_exceeded", "rate_limit": "rate_limit_exceeded", "key": "invalid_api_key"}
_CODES |= {"budget": "insufficient_quota", "model": "model_not_found"}


def openai_error(failure: HttpError) -> Json:
    """An error as both of OpenAI's formats have it."""
    kind = _TYPES.get(failure.status, "invalid_request_error" if failure.status < 500 else "server_error")
    code, message = _CODES.get(failure.kind, kind if failure.status >= 500 else failure.kind), failure.message
    if failure.kind == "context_length":
        message = f"Your input exceeds the context window of this model (its maximum context length). {message}"
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


class ChatAnswer(ResponseWriter):
    """One message, whatever the order of its parts."""

    api = API
    error = staticmethod(openai_error)

    def _head(self, kind: str) -> Json:
        return {"id": f"chatcmpl-{self.id}", "object": kind, "created": self.created, "model": self.model}

    def _chunk(self, delta: Json) -> None:
        if self.stream:
            choice = {"index": 0, "delta": delta, "finish_reason": None}
            self.emit(self._head("chat.completion.chunk") | {"choices": [choice]})

    def start(self, input: int) -> None:
        self._message: Json = {"role": "assistant", "content": None}
        if self.stream:
            self._opening = (
                b'data: %s,"choices":[{"index":0,"delta":{' % dumps(self._head("chat.completion.chunk"))[:-1]
            )
            self._chunk({"role": "assistant", "content": ""})

    def delta(self, thought: bool, text: str) -> None:
        field = b"reasoning_content" if thought else b"content"
        self.out.append(b'%s"%s":%s},"finish_reason":null}]}\n\n' % (self._opening, field, dumps(text)))

    def close(self, thought: bool, text: str, native: Json) -> None:
        if text:
            field = "reasoning_content" if thought else "content"
            self._message[field] = (self._message.get(field) or "") + text

    def part(self, part: Media | Opaque) -> None:
        if isinstance(part, Image):
            images = self._message.setdefault("images", [])
            images.append({"type": "image_url", "image_url": {"url": data_url(part)}, "index": len(images)})
            self._chunk({"images": images[-1:]})
        elif isinstance(part, Media):
            self._message["audio"] = {"id": f"audio_{self.id}", "data": part.data, "expires_at": 0, "transcript": ""}
            self._chunk({"audio": self._message["audio"]})

    def finish(self, reply: Reply) -> Json:
        if (carrier := self.carrier(reply)) != BLANK:
            self._message["reasoning_details"] = [{"type": "reasoning.encrypted", "data": carrier, "index": 0}]
            self._chunk({"reasoning_details": self._message["reasoning_details"]})
        for index, call in enumerate(reply.message.tool_calls):
            wire = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments_of(call)}}
            self._message.setdefault("tool_calls", []).append(wire)
            self._chunk({"tool_calls": [wire | {"index": index}]})
        used, finish = reply.usage, "length" if reply.stop == "other" else reply.stop
        usage = {
            "prompt_tokens": used.input,
            "completion_tokens": used.output,
            "total_tokens": used.input + used.output,
            "prompt_tokens_details": {"cached_tokens": used.cache_read, "cache_write_tokens": used.cache_write},
            "completion_tokens_details": {"reasoning_tokens": used.reasoning},
        }
        theirs = self.theirs(reply)
        given = theirs["choices"][0] if theirs else {}
        inner = others(given.get("delta" if self.stream else "message") or {}, *_WRITTEN)
        choice = others(given, "message", "delta") | {"index": 0, "finish_reason": finish}
        usage = (theirs.pop("usage", None) or {}) | usage
        if self.stream:
            self.emit(theirs | self._head("chat.completion.chunk") | {"choices": [choice | {"delta": inner}]})
            if self.accepted.echo.get("include_usage"):
                self.emit(self._head("chat.completion.chunk") | {"choices": [], "usage": usage})
            self.out.append(b"data: [DONE]\n\n")
        choice = {"native_finish_reason": reply.raw_stop} | choice | {"message": self._message | inner}
        return theirs | self._head("chat.completion") | {"choices": [choice], "usage": usage}
