"""Reads a Chat Completions response, from OpenAI or from any of the providers that imitate it."""

import base64
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.inputs import media_from_url
from segue.core.json import Json
from segue.core.messages import Audio, Image
from segue.core.replies import Stop
from segue.wire.openai_chat.tool_calls import ToolCallAssembler
from segue.wire.openai_chat.usage import read_cost, read_usage
from segue.wire.reply_builder import ReplyBuilder

_STOPS: dict[str, Stop] = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "normal": "stop",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "length": "length",
    "model_length": "length",
    "content_filter": "content_filter",
    "sensitive": "content_filter",
}
_FAILURE_REASONS = ("error", "network_error", "insufficient_system_resource", "model_context_window_exceeded")
"""The finish reasons that report an error."""


class _Message(Struct, gc=False):
    """A whole message, or the part of one that a chunk adds. Both have the same fields."""

    content: str | list[Any] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: Any = None
    function_call: Json | None = None
    refusal: str | None = None
    images: list[Json] | None = None
    audio: Json | None = None
    extra_content: Json | None = None


class _Choice(Struct, gc=False):
    index: int | None = 0
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None
    usage: Json | None = None
    error: Any = None


class _Body(Struct, gc=False):
    """A whole response, or one chunk of a stream."""

    choices: list[_Choice] | None = None
    usage: Json | None = None
    x_groq: Json | None = None
    error: Any = None


_decode_body = msgspec.json.Decoder(_Body).decode


class ChatDecoder:
    """The `Decoder` for Chat Completions. It reads only the first choice."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder
        self._call_assembler: ToolCallAssembler | None = None
        self._reasoning_native: Json = {}
        """The fields that must go back to the provider with the reasoning."""
        self._is_whole = False
        self._has_choice = False
        self._is_refusal = False

    def event(self, data: bytes) -> None:
        """Read one chunk of a stream."""
        if data != b"[DONE]":
            self._read_body(data)
        elif self._builder.stop is None and self._has_choice:
            self._finish(None)  # Snowflake gives no finish reason.

    def whole(self, data: bytes) -> None:
        """Read a response that was not streamed."""
        self._is_whole = True
        self._builder.final_payload = data
        self._read_body(data)
        if not self._has_choice:
            raise self._builder.make_error(data)
        if self._builder.stop is None:
            self._finish(None)

    def _read_body(self, data: bytes) -> None:
        """Read a whole response or one chunk. Usage is read first, as a failed reply may still be billed."""
        body = _decode_body(data)
        if body.usage:
            self._set_usage(body.usage)
        elif body.x_groq and body.x_groq.get("usage"):
            self._set_usage(body.x_groq["usage"])
        if body.error:
            raise self._builder.make_error(data)
        if not body.choices:
            self._check_for_top_level_error(data)
            return

        for choice in body.choices:
            if choice.index:
                continue
            self._has_choice = True
            if choice.error:
                raise self._builder.make_error(choice.error)
            # Perplexity sends both fields: each chunk has the message so far beside the delta.
            message = choice.delta or choice.message
            if self._is_whole and choice.message:
                message = choice.message
            if message:
                self._read_message(message)
            if choice.usage:
                self._set_usage(choice.usage)
            if choice.finish_reason:
                self._builder.final_payload = data
                self._finish(choice.finish_reason)

    def _check_for_top_level_error(self, data: bytes) -> None:
        """Raise an error that has no `error` field. Mistral, vLLM and MiniMax put it at the top, or in `base_resp`."""
        fields = msgspec.json.decode(data)
        base_response = fields.get("base_resp") or {}
        if isinstance(fields.get("message"), str) or base_response.get("status_code"):
            raise self._builder.make_error(fields)

    def _read_message(self, message: _Message) -> None:
        """Read the reasoning, the text and the tool calls of a message, in that order."""
        reasoning = message.reasoning_content or message.reasoning
        if reasoning:
            self._builder.add_reasoning(reasoning)
        if message.reasoning_details:
            self._read_reasoning_details(message.reasoning_details, has_plain_reasoning=bool(reasoning))

        content = message.content
        if content:
            if isinstance(content, str):
                self._builder.add_text(content)
            else:
                self._read_content_list(content)

        if message.tool_calls:
            self._read_tool_calls(message.tool_calls)
        elif message.function_call and any(message.function_call.values()):
            self._read_tool_calls({"function": message.function_call})  # This is the older form of a call.

        if message.refusal or message.images or message.audio or message.extra_content:
            self._read_rare_fields(message)

    def _read_content_list(self, content: list[Any]) -> None:
        """Read content that is a list of parts. Mistral sends its reasoning in this way."""
        for part in content:
            if isinstance(part, str):
                self._builder.add_text(part)
            elif part.get("type") == "text":
                self._builder.add_text(part.get("text") or "")
            elif part.get("type") == "thinking":
                thinking = part.get("thinking") or ""
                if not isinstance(thinking, str):
                    thinking = "".join(inner_part.get("text", "") for inner_part in thinking)
                self._builder.add_reasoning(thinking)

    def _read_tool_calls(self, tool_calls: Any) -> None:
        if self._call_assembler is None:
            self._call_assembler = ToolCallAssembler(self._builder)
        self._call_assembler.read(tool_calls, self._is_whole)

    def _read_rare_fields(self, message: _Message) -> None:
        """Read a refusal, pictures, sound, and the provider's extra content."""
        if message.refusal:
            self._is_refusal = True
            self._builder.add_text(message.refusal)
        for image in message.images or ():
            self._builder.add_part(media_from_url(image["image_url"]["url"], Image))
        if message.audio and message.audio.get("data"):
            self._builder.add_part(Audio(base64.b64decode(message.audio["data"]), "audio/wav"))
        if message.extra_content:
            self._reasoning_native["extra_content"] = message.extra_content
            self._builder.sign_reasoning(self._reasoning_native)

    def _read_reasoning_details(self, fragments: list[Json], has_plain_reasoning: bool) -> None:
        """Read OpenRouter's structured reasoning, which must go back to it whole.

        A stream sends each entry in fragments, which are joined here. If the message also has its reasoning as plain
        text, the text of the fragments only repeats it.
        """
        entries = self._reasoning_native.setdefault("reasoning_details", [])
        for fragment in fragments:
            text_field = "summary" if "summary" in fragment else "text"
            if not has_plain_reasoning:
                self._builder.add_reasoning(fragment.get(text_field) or "")
            if entries and _continues_entry(entries[-1], fragment):
                _extend_entry(entries[-1], fragment, text_field)
            else:
                entries.append(fragment)
        self._builder.sign_reasoning(self._reasoning_native)

    def _set_usage(self, usage: Json) -> None:
        self._builder.usage = read_usage(usage)
        self._builder.cost = read_cost(usage)

    def _finish(self, reason: str | None) -> None:
        if reason in _FAILURE_REASONS:
            raise self._builder.make_error({"message": f"The generation ended with {reason}"})
        self._builder.finish(reason, _STOPS)
        if self._is_refusal:
            self._builder.stop = "content_filter"


def _continues_entry(entry: Json, fragment: Json) -> bool:
    """Tell whether a fragment of `reasoning_details` is more of the last entry.

    Encrypted data is always an entry of its own, and a signature ends an entry.
    """
    if not entry or entry.get("signature") or "data" in fragment:
        return False
    return entry.get("type") == fragment.get("type") and entry.get("index") == fragment.get("index")


def _extend_entry(entry: Json, fragment: Json, text_field: str) -> None:
    """Add a fragment's text to an entry of `reasoning_details`, and copy its other fields that are not empty."""
    earlier_text = entry.pop(text_field, None) or ""
    for name, value in fragment.items():
        if value:
            entry[name] = value
    entry[text_field] = earlier_text + (fragment.get(text_field) or "")
