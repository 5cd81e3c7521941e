"""A generateContent response as a draft."""

import base64
import re
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.errors import ServerError
from segue.core.json import Json
from segue.core.messages import Opaque, make_media
from segue.core.replies import Stop, Usage
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

_FILTERS = "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII IMAGE_SAFETY IMAGE_PROHIBITED_CONTENT IMAGE_RECITATION"
STOPS: dict[str, Stop] = {"STOP": "stop", "MAX_TOKENS": "length", "MODEL_ARMOR": "content_filter"}
STOPS |= dict.fromkeys(_FILTERS.split(), "content_filter")
_STEP = re.compile(r"""\[(\d+)\]|\[['"](.*?)['"]\]|\.([^.\[]+)""")


class _Content(Struct, gc=False):
    parts: list[Json] | None = None


class _Candidate(Struct, rename="camel", gc=False):
    index: int = 0
    content: _Content | None = None
    finish_reason: str | None = None
    finish_message: str | None = None
    continuation_token: str | None = None


class _Counts(Struct, rename="camel", gc=False):
    prompt_token_count: int = 0
    tool_use_prompt_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0
    cached_content_token_count: int = 0


class _Body(Struct, rename="camel", gc=False):
    candidates: list[_Candidate] | None = None
    usage_metadata: _Counts | None = None
    prompt_feedback: Json | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Body).decode


class GeminiDecoder:
    def __init__(self, draft: ReplyBuilder) -> None:
        self._draft = draft
        self._call: PartBuilder | None = None
        self._arguments: Json = {}
        self._token: str | None = None

    def event(self, data: bytes) -> None:
        body, draft = _decode(data), self._draft
        if body.error:
            raise draft.failure(data)
        if (n := body.usage_metadata) and (n.prompt_token_count or n.candidates_token_count):
            draft.usage = Usage(
                n.prompt_token_count + n.tool_use_prompt_token_count,
                n.candidates_token_count + n.thoughts_token_count,
                n.cached_content_token_count,
                0,
                n.thoughts_token_count,
            )
        if body.prompt_feedback and (blocked := body.prompt_feedback.get("blockReason")):
            draft.finish(blocked, {blocked: "content_filter"})
        for candidate in body.candidates or ():
            if not candidate.index:
                for part in (candidate.content and candidate.content.parts) or ():
                    self._part(part)
                self._token = candidate.continuation_token or self._token
                if candidate.finish_reason:
                    draft.final_payload = data
                    self._finish(candidate.finish_reason, candidate.finish_message)

    def whole(self, data: bytes) -> None:
        self.event(data)
        if self._draft.stop is None:
            if not _decode(data).candidates:
                raise self._draft.failure(data)
            self._draft.finish(None, STOPS)

    def _part(self, part: Json) -> None:
        draft = self._draft
        native = {"thoughtSignature": part["thoughtSignature"]} if "thoughtSignature" in part else None
        if "text" in part and part.get("thought"):
            draft.reasoning(part["text"])
            if native:
                draft.sign_reasoning(native)
                draft.end_reasoning()
        elif "text" in part:
            draft.text(part["text"])
            if native:
                draft.end_text(native)
        elif part:
            draft.end_text()
            draft.end_reasoning()
            if "functionCall" in part:
                self._function(part["functionCall"], native)
            elif (inline := part.get("inlineData")) and inline.get("data") and not part.get("thought"):
                made = make_media(base64.urlsafe_b64decode(inline["data"]), inline["mimeType"])
                draft.add(msgspec.structs.replace(made, native=native))
            else:
                draft.add(Opaque(part))

    def _function(self, wire: Json, native: Json | None) -> None:
        if wire.get("name") or self._call is None:
            self._end_call()
            self._call, self._arguments = self._draft.call(wire.get("id"), wire["name"]), wire.get("args") or {}
            self._call.native = {"id": wire["id"]} if wire.get("id") else None
            self._call.cut = True
        if native:
            self._call.native = (self._call.native or {}) | native
        for partial in wire.get("partialArgs") or ():
            self._draft.progress += 1
            _put(self._arguments, partial)
        if not wire.get("willContinue"):
            self._end_call()

    def _end_call(self) -> None:
        if self._call:
            self._draft.arguments(self._call, self._arguments)
            self._call.cut, self._call = False, None

    def _finish(self, reason: str, explanation: str | None) -> None:
        if reason in ("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE"):
            raise ServerError(f"The generation failed with {reason}: {(explanation or 'no detail')[:200]}", status=200)
        if reason == "STOP":
            self._end_call()
        if reason == "CONTINUATION" and self._token:
            self._draft.resume = {"continuationToken": self._token}
        self._draft.finish(reason, STOPS)


def _put(arguments: Json, partial: Json) -> None:
    """Vertex streams arguments as values, or pieces of a string, at a JSON path."""
    steps = [int(index) if index else quoted or name for index, quoted, name in _STEP.findall(partial["jsonPath"])]
    holder: Any = arguments
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        empty: Any = None if following is None else [] if isinstance(following, int) else {}
        if isinstance(holder, dict):
            holder.setdefault(step, empty)
        elif step == len(holder):
            holder.append(empty)
        if following is not None:
            holder = holder[step]
        elif "stringValue" in partial:
            holder[step] = (holder[step] or "") + partial["stringValue"]
        else:
            holder[step] = partial.get("numberValue", partial.get("boolValue"))
