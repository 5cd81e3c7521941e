"""A reply for a caller of generateContent. The carrier travels as a thought signature."""

from segue.core.json import Json
from segue.core.messages import Media, Opaque, ToolCall
from segue.core.replies import Reply
from segue.gateway.formats.reasoning_envelope import BLANK
from segue.gateway.formats.writing import HttpError, ResponseWriter, whole_calls
from segue.wire.gemini.encode import API

_STOPS = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
_ERRORS = {401: "UNAUTHENTICATED", 402: "RESOURCE_EXHAUSTED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND"}
_ERRORS |= {409: "ABORTED", 429: "RESOURCE_EXHAUSTED"}


class GeminiAnswer(ResponseWriter):
    """Parts, of which a stream sends each piece as a response of its own."""

    api = API

    def heartbeat(self) -> None:
        self.out.append(b"\n")  # Google's SDK takes a comment for the start of an error.

    def _response(self, parts: list[Json], **fields: object) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0} | fields
        return {"candidates": [candidate], "modelVersion": self.model, "responseId": self.id}

    def start(self, input: int) -> None:
        self._held: list[Json] = []

    def delta(self, thought: bool, text: str) -> None:
        if text:
            self.emit(self._response([_text(thought, text)]))

    def close(self, thought: bool, text: str, native: Json) -> None:
        if text and not self.stream:
            self._held.append(_text(thought, text))

    def part(self, part: Media | Opaque) -> None:
        wire = (
            part.native
            if isinstance(part, Opaque)
            else {"inlineData": {"mimeType": part.media_type, "data": part.data}}
        )
        self.emit(self._response([wire]))
        self._held += [] if self.stream else [wire]

    def _call(self, call: ToolCall) -> Json:
        # A made-up id would come back to Gemini, whose older models refuse the field.
        made_up = self.own and "id" not in (call.native or {})
        return {"name": call.name, "args": call.arguments} | ({} if made_up else {"id": call.id})

    def finish(self, reply: Reply) -> Json:
        calls, cut = whole_calls(reply)
        parts: list[Json] = [{"functionCall": self._call(call)} for call in calls]
        if not (parts or (self._held and "text" in self._held[-1])):
            parts = [{"text": ""}] if self.stream or not self._held else []
        if (carrier := self.carrier(reply)) != BLANK:
            if not parts and "text" not in self._held[-1]:
                parts = [{"text": ""}]
            (parts[0] if parts else self._held[-1])["thoughtSignature"] = carrier
        reason = (self.own and reply.raw_stop) or _STOPS.get(reply.stop, "OTHER")
        used = reply.usage
        response = self._response(
            self._held + parts, finishReason="MALFORMED_FUNCTION_CALL" if cut and reason == "STOP" else reason
        )
        if theirs := self.theirs(reply):
            response["candidates"][0] = theirs["candidates"][0] | response["candidates"][0]
            response = theirs | response
        response["usageMetadata"] = theirs.get("usageMetadata", {}) | {
            "promptTokenCount": used.input,
            "cachedContentTokenCount": used.cache_read,
            "candidatesTokenCount": used.output - used.reasoning,
            "thoughtsTokenCount": used.reasoning,
            "totalTokenCount": used.input + used.output,
        }
        self.emit(response)
        return response

    @staticmethod
    def error(failure: HttpError) -> Json:
        status = _ERRORS.get(failure.status, "INVALID_ARGUMENT" if failure.status < 500 else "UNAVAILABLE")
        message = failure.message
        if failure.kind == "context_length":
            message = f"The input token count exceeds the maximum number of tokens allowed. {message}"
        return {"error": {"code": failure.status, "message": message, "status": status}}


def _text(thought: bool, text: str) -> Json:
    return {"text": text, "thought": True} if thought else {"text": text}
