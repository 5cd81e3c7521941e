"""Reads a response of Gemini's generateContent API. An event of a stream has the same shape as a whole response."""

import base64
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.errors import ServerError
from segue.core.json import Json
from segue.core.messages import Opaque, Part, make_media
from segue.core.records import Usage
from segue.core.replies import Stop
from segue.wire.errors import STATUS_OK
from segue.wire.gemini.partial_arguments import apply_partial_argument
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

_STOPS: dict[str, Stop] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "MODEL_ARMOR": "content_filter",
    "SAFETY": "content_filter",
    "RECITATION": "content_filter",
    "BLOCKLIST": "content_filter",
    "PROHIBITED_CONTENT": "content_filter",
    "SPII": "content_filter",
    "IMAGE_SAFETY": "content_filter",
    "IMAGE_PROHIBITED_CONTENT": "content_filter",
    "IMAGE_RECITATION": "content_filter",
}
_FAILURE_REASONS = ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE")
"""The finish reasons that report an error."""
_MAX_EXPLANATION_LENGTH = 200


class _Content(Struct, gc=False):
    parts: list[Json] | None = None


class _Candidate(Struct, rename="camel", gc=False):
    index: int = 0
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    continuation_token: str | None = None


class _UsageMetadata(Struct, rename="camel", gc=False):
    prompt_token_count: int = 0
    tool_use_prompt_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0
    cached_content_token_count: int = 0


class _Body(Struct, rename="camel", gc=False):
    candidates: list[_Candidate] | None = None
    usage_metadata: _UsageMetadata | None = None
    prompt_feedback: Json | None = None
    error: Any = None


_decode_body = msgspec.json.Decoder(_Body).decode


class GeminiDecoder:
    """The `Decoder` for generateContent. It reads only the first candidate."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._open_call: PartBuilder | None = None
        """The tool call whose arguments are still arriving."""
        self._open_call_arguments: Json = {}
        self._continuation_token: str | None = None
        """The token with which to ask for the rest, if Gemini pauses the reply."""

    def event(self, data: bytes) -> None:
        """Read one event of a stream."""
        builder = self._builder
        body = _decode_body(data)
        if body.error:
            raise builder.make_error(data)

        counts = body.usage_metadata
        if counts and (counts.prompt_token_count or counts.candidates_token_count):
            input_tokens = counts.prompt_token_count + counts.tool_use_prompt_token_count
            output_tokens = counts.candidates_token_count + counts.thoughts_token_count
            cache_read = counts.cached_content_token_count
            builder.usage = Usage(input_tokens, output_tokens, cache_read, reasoning=counts.thoughts_token_count)

        if body.prompt_feedback and body.prompt_feedback.get("blockReason"):
            block_reason = body.prompt_feedback["blockReason"]
            builder.finish(block_reason, {block_reason: "content_filter"})

        for candidate in body.candidates or ():
            if candidate.index:
                continue
            if candidate.content:
                for part in candidate.content.parts or ():
                    self._read_part(part)
            if candidate.continuation_token:
                self._continuation_token = candidate.continuation_token
            if candidate.finish_reason:
                builder.final_payload = data
                self._finish(candidate.finish_reason, candidate.finish_message)

    def whole(self, data: bytes) -> None:
        """Read a response that was not streamed. It needs no finish reason, if it has a candidate."""
        self.event(data)
        if self._builder.stop is not None:
            return
        if not _decode_body(data).candidates:
            raise self._builder.make_error(data)
        self._builder.finish(None, _STOPS)

    def _read_part(self, part: Json) -> None:
        """Read one part. Any part may have a signature, which ends it and must go back to Gemini with it."""
        builder = self._builder
        signature = {"thoughtSignature": part["thoughtSignature"]} if "thoughtSignature" in part else None
        if "text" in part:
            if part.get("thought"):
                builder.add_reasoning(part["text"])
                if signature:
                    builder.sign_reasoning(signature)
                    builder.end_reasoning()
            else:
                builder.add_text(part["text"])
                if signature:
                    builder.end_text(signature)
        elif part:
            builder.end_text()
            builder.end_reasoning()
            if "functionCall" in part:
                self._read_function_call(part["functionCall"], signature)
            else:
                builder.add_part(_read_media_or_opaque(part, signature))

    def _read_function_call(self, fields: Json, signature: Json | None) -> None:
        """Read a whole tool call, or one piece of a call that Vertex AI streams. Only the first piece has a name."""
        call = self._open_call
        if call is None or fields.get("name"):
            self._end_call()
            call = self._start_call(fields)
        if signature:
            call.native = (call.native or {}) | signature
        for update in fields.get("partialArgs") or ():
            self._builder.progress += 1
            apply_partial_argument(self._open_call_arguments, update)
        if not fields.get("willContinue"):
            self._end_call()

    def _start_call(self, fields: Json) -> PartBuilder:
        # The id is also kept as a native field, to tell it from an id that Segue made up.
        call_id = fields.get("id")
        native = {"id": call_id} if call_id else None
        call = self._builder.start_tool_call(call_id, fields["name"], native)
        call.is_incomplete = True  # It stays so if the reply ends before the call does.
        self._open_call = call
        self._open_call_arguments = fields.get("args") or {}
        return call

    def _end_call(self) -> None:
        """Give the open call, if there is one, the arguments that have been collected for it."""
        if self._open_call is None:
            return
        self._builder.add_arguments(self._open_call, self._open_call_arguments)
        self._open_call.is_incomplete = False
        self._open_call = None

    def _finish(self, reason: str, explanation: str | None) -> None:
        if reason in _FAILURE_REASONS:
            detail = (explanation or "no detail")[:_MAX_EXPLANATION_LENGTH]
            raise ServerError(f"The generation failed with {reason}: {detail}", status=STATUS_OK)
        if reason == "STOP":
            self._end_call()
        elif reason == "CONTINUATION" and self._continuation_token:
            self._builder.resume = {"continuationToken": self._continuation_token}
        self._builder.finish(reason, _STOPS)


def _read_media_or_opaque(part: Json, signature: Json | None) -> Part:
    """Read a part that is neither text nor a call. Media that belongs to the model's reasoning stays opaque."""
    inline_data = part.get("inlineData")
    if not inline_data or not inline_data.get("data") or part.get("thought"):
        return Opaque(part)
    media = make_media(base64.urlsafe_b64decode(inline_data["data"]), inline_data["mimeType"])
    return msgspec.structs.replace(media, native=signature)
