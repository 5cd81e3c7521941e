"""Writing a reply as a generateContent response. The reasoning envelope travels as a thought signature."""

from http import HTTPStatus

from segue.core.json import Json
from segue.core.messages import Media, Opaque, ToolCall
from segue.core.records import Usage
from segue.core.replies import Reply
from segue.gateway.errors import HttpError
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.reasoning_envelope import EMPTY_ENVELOPE
from segue.gateway.formats.response_writer import BlockKind, ResponseWriter, decode_provider_fields, find_complete_calls
from segue.wire.gemini.encode import API

_FINISH_REASONS = {"stop": "STOP", "tool_calls": "STOP", "length": "MAX_TOKENS", "content_filter": "SAFETY"}
_ERROR_NAME_BY_STATUS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "UNAUTHENTICATED",
    HTTPStatus.PAYMENT_REQUIRED: "RESOURCE_EXHAUSTED",
    HTTPStatus.FORBIDDEN: "PERMISSION_DENIED",
    HTTPStatus.NOT_FOUND: "NOT_FOUND",
    HTTPStatus.CONFLICT: "ABORTED",
    HTTPStatus.TOO_MANY_REQUESTS: "RESOURCE_EXHAUSTED",
}


class GeminiWriter(ResponseWriter):
    """Writes a reply as a list of parts. In a stream, each event has the shape of a whole response."""

    api = API

    def __init__(self, request: ParsedRequest) -> None:
        super().__init__(request)
        self._unsent_parts: list[Json] = []
        """The parts that wait for the body. A stream sends each part at once, and so has none."""

    def write_delta(self, kind: BlockKind, text: str) -> None:
        if text:
            self.emit(self._build_response([_build_text_part(kind, text)]))

    def write_block_end(self, kind: BlockKind, text: str, native: Json) -> None:
        if text and not self.request.stream:
            self._unsent_parts.append(_build_text_part(kind, text))

    def write_part(self, part: Media | Opaque) -> None:
        if isinstance(part, Opaque):
            wire_part = part.native
        else:
            wire_part = {"inlineData": {"mimeType": part.media_type, "data": part.data}}
        if self.request.stream:
            self.emit(self._build_response([wire_part]))
        else:
            self._unsent_parts.append(wire_part)

    def finish(self, reply: Reply) -> Json:
        calls = find_complete_calls(reply)
        parts = self._build_last_parts(calls, self.make_envelope(reply))
        response = self._build_response(parts, finishReason=self._choose_finish_reason(reply, calls))

        provider_fields = decode_provider_fields(reply)
        if provider_fields:
            response["candidates"][0] = provider_fields["candidates"][0] | response["candidates"][0]
            response = provider_fields | response
        response["usageMetadata"] = provider_fields.get("usageMetadata", {}) | _build_usage(reply.usage)
        self.emit(response)
        return response

    def write_heartbeat(self) -> None:
        self.output.append(b"\n")  # Google's SDK takes a comment for the start of an error.

    @staticmethod
    def build_error_body(error: HttpError) -> Json:
        default_name = "UNAVAILABLE" if error.is_server_error else "INVALID_ARGUMENT"
        error_name = _ERROR_NAME_BY_STATUS.get(error.status, default_name)
        message = error.message
        if error.kind == "context_length":
            # Callers recognise Google's wording, and shorten their history.
            message = f"The input token count exceeds the maximum number of tokens allowed. {message}"
        return {"error": {"code": error.status, "message": message, "status": error_name}}

    def _build_last_parts(self, calls: list[ToolCall], envelope: str) -> list[Json]:
        """Build the parts of the body, or of the last event. There is always at least one.

        The envelope goes where Gemini puts its signature: on the first call, or else on a text at the end.
        """
        parts = self._unsent_parts + [{"functionCall": self._build_call(call)} for call in calls]
        if not parts:
            parts.append({"text": ""})
        if envelope == EMPTY_ENVELOPE:
            return parts

        if calls:
            signed_part = parts[len(self._unsent_parts)]
        else:
            if "text" not in parts[-1]:
                parts.append({"text": ""})
            signed_part = parts[-1]
        signed_part["thoughtSignature"] = envelope
        return parts

    def _build_call(self, call: ToolCall) -> Json:
        wire_call: Json = {"name": call.name, "args": call.arguments}
        # An id that Segue made up for Gemini's call would come back to Gemini, whose older models refuse the field.
        is_made_up = self.is_same_format and "id" not in (call.native or {})
        if not is_made_up:
            wire_call["id"] = call.id
        return wire_call

    def _choose_finish_reason(self, reply: Reply, complete_calls: list[ToolCall]) -> str:
        reason = _FINISH_REASONS.get(reply.stop, "OTHER")
        if self.is_same_format and reply.raw_stop:
            reason = reply.raw_stop
        if reason == "STOP" and len(complete_calls) < len(reply.message.tool_calls):
            return "MALFORMED_FUNCTION_CALL"
        return reason

    def _build_response(self, parts: list[Json], **candidate_fields: object) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **candidate_fields}
        return {"candidates": [candidate], "modelVersion": self.model, "responseId": self.response_id}


def _build_text_part(kind: BlockKind, text: str) -> Json:
    return {"text": text} if kind == "text" else {"text": text, "thought": True}


def _build_usage(usage: Usage) -> Json:
    return {
        "promptTokenCount": usage.input,
        "cachedContentTokenCount": usage.cache_read,
        "candidatesTokenCount": usage.output - usage.reasoning,
        "thoughtsTokenCount": usage.reasoning,
        "totalTokenCount": usage.input + usage.output,
    }
