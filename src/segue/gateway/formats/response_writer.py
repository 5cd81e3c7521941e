"""What the response writers of all formats share: turning a reply's events into a sequence of blocks."""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar, Literal

import msgspec

from segue.core.events import ReasoningDelta, TextDelta
from segue.core.json import Json, dumps
from segue.core.messages import Media, Opaque, Origin, Part, Reasoning, Text, ToolCall
from segue.core.replies import Reply
from segue.gateway.errors import HttpError
from segue.gateway.formats.parsed_request import ParsedRequest
from segue.gateway.formats.reasoning_envelope import EMPTY_ENVELOPE, pack_envelope

BlockKind = Literal["text", "reasoning"]

RESPONSE_ID_LENGTH = 24
"""The number of hexadecimal digits in the id of a response."""
_MAX_DELTA_LENGTH = 8192
"""The most characters in one delta. Some callers read a stream with a line buffer of 64 KB."""


class ResponseWriter(ABC):
    """Writes one reply in the caller's format, either as a stream of events or as one body.

    For a stream, call `start`, then `write_events` as they come, then `end_block` and `finish`. Collect the bytes with
    `take_output` after each step. For a reply that is already complete, call `write_reply`.

    This class keeps track of the block of text or reasoning that is open. A subclass writes the format's JSON. Tool
    calls are written last and whole, because only then are their arguments checked and their signatures known.
    """

    api: ClassVar[str]
    """The name of the format."""
    shows_native_fields: ClassVar[bool] = False
    """The format has room for the native fields of text and calls, when the model speaks this format too."""

    def __init__(self, request: ParsedRequest) -> None:
        self.request = request
        self.response_id = os.urandom(RESPONSE_ID_LENGTH // 2).hex()
        self.created_at = int(time.time())
        self.output: list[bytes] = []
        """The events that have been written and not yet sent."""
        self.model = request.passthrough.model
        self.is_same_format = False
        """The model that answers speaks the caller's format."""
        self._origin: Origin | None = None
        self._get_parts_so_far: Callable[[], Sequence[Part]] = tuple
        self._open_block: BlockKind | None = None
        self._block_texts: list[str] = []
        self._last_envelope = EMPTY_ENVELOPE

    def set_model(self, model: str, origin: Origin | None, get_parts_so_far: Callable[[], Sequence[Part]]) -> None:
        """Say which model is answering. `get_parts_so_far` returns the parts that it has written up to now."""
        self.model = model
        self.is_same_format = origin is not None and origin.api == self.api
        self._origin = origin
        self._get_parts_so_far = get_parts_so_far

    def write_events(self, events: Iterable[object]) -> None:
        """Write a batch of the model's events. A delta adds to a block, and a whole part ends one."""
        for event in events:
            if type(event) is TextDelta:
                self._add_text("text", event.text)
            elif type(event) is ReasoningDelta:
                self._add_text("reasoning", event.text)
            else:
                self._end_part(event)

    def write_reply(self, reply: Reply) -> Json:
        """Write all of a reply of which nothing has been written yet. Return the body, as `finish` does."""
        self.start(reply.usage.input)
        self.set_model(reply.model, reply.message.origin, lambda: reply.message.parts)
        for part in reply.message.parts:
            if type(part) is Text and part.text:
                self._add_text("text", part.text)
            elif type(part) is Reasoning and part.text:
                self._add_text("reasoning", part.text)
            self._end_part(part)
        self.end_block()
        return self.finish(reply)

    def end_block(self, native: Json | None = None) -> None:
        """End the block of text or reasoning that is open, if there is one."""
        kind = self._open_block
        if kind is None:
            return
        text = "".join(self._block_texts)
        self._open_block = None
        self._block_texts = []
        self.write_block_end(kind, text, native or {})

    def take_output(self) -> bytes:
        """Return the events that have been written since the last call."""
        data = b"".join(self.output)
        self.output.clear()
        return data

    def _add_text(self, kind: BlockKind, text: str) -> None:
        """Add text to the open block. If that is of another kind, or there is none, start a new block first."""
        if kind != self._open_block:
            self.end_block()
            self._open_block = kind
            self.write_block_start(kind)
        self._block_texts.append(text)
        if not self.request.stream:
            return
        if len(text) <= _MAX_DELTA_LENGTH:
            self.write_delta(kind, text)
            return
        for start in range(0, len(text), _MAX_DELTA_LENGTH):
            self.write_delta(kind, text[start : start + _MAX_DELTA_LENGTH])

    def _end_part(self, part: object) -> None:
        """Handle a part that is complete. Tool calls and all other events are ignored here."""
        if type(part) is Text:
            if self._open_block == "text":
                self.end_block(part.native if self.is_same_format else None)
        elif type(part) is Reasoning:
            if not part.text:  # Encrypted reasoning has no deltas, but still needs a block.
                self._add_text("reasoning", "")
            if self._open_block == "reasoning":
                self.end_block()
        elif isinstance(part, Media) or (self.is_same_format and isinstance(part, Opaque)):
            self.end_block()
            self.write_part(part)

    # What the subclasses use.

    def make_envelope(self, reply: Reply | None = None) -> str:
        """Make the reasoning envelope for a reply. Without `reply`, make it for the parts that are complete so far.

        The result is the empty envelope if there is nothing to pack, or if the caller already has the same envelope.
        """
        parts = list(reply.message.parts if reply else self._get_parts_so_far())
        if reply is None and self.request.stream:
            # What follows the last reasoning may still be growing.
            while parts and not isinstance(parts[-1], Reasoning):
                parts.pop()
        if all(type(part) is Text and not part.native for part in parts):
            return EMPTY_ENVELOPE

        envelope = pack_envelope(self._origin, parts, self.api, self.shows_native_fields)
        if envelope == self._last_envelope:
            return EMPTY_ENVELOPE
        self._last_envelope = envelope
        return envelope

    def emit(self, data: Json, event_name: str = "") -> None:
        """Write one server-sent event. This does nothing unless the response is a stream."""
        if not self.request.stream:
            return
        name_line = b"event: %s\n" % event_name.encode() if event_name else b""
        self.output.append(b"%sdata: %s\n\n" % (name_line, dumps(data)))

    # What the subclasses provide.

    def start(self, input_tokens: int) -> None:  # noqa: B027
        """Write what comes before the first block. `input_tokens` is the size of the prompt, which may be estimated."""

    def write_block_start(self, kind: BlockKind) -> None:  # noqa: B027
        """Write the start of a block of text or reasoning."""

    @abstractmethod
    def write_delta(self, kind: BlockKind, text: str) -> None:
        """Write more text of the open block. This is called only for a stream."""

    @abstractmethod
    def write_block_end(self, kind: BlockKind, text: str, native: Json) -> None:
        """Write the end of a block. `text` is its whole text, and `native` holds the fields that the caller may see."""

    @abstractmethod
    def write_part(self, part: Media | Opaque) -> None:
        """Write media, or a block of the caller's own format that Segue does not understand."""

    @abstractmethod
    def finish(self, reply: Reply) -> Json:
        """Write the tool calls and the end of the response. Return the body for a response that is not a stream."""

    def write_heartbeat(self) -> None:
        """Write something that keeps a quiet stream open."""
        self.output.append(b": ping\n\n")

    def write_error(self, error: HttpError) -> None:
        """End a stream with an error."""
        self.emit(self.build_error_body(error))

    @staticmethod
    @abstractmethod
    def build_error_body(error: HttpError) -> Json:
        """Build the body of an error response."""


def decode_provider_fields(reply: Reply) -> Json:
    """Decode how a model of the caller's own format ended its reply. For any other model the result is empty.

    The writers hand the fields that Segue does not know on to the caller.
    """
    if reply.passthrough is None:
        return {}
    fields: Json = msgspec.json.decode(reply.passthrough.payload)
    return fields


def encode_arguments(call: ToolCall) -> str:
    """Encode a call's arguments as JSON text. Arguments that were cut off stay invalid, so that nobody runs them."""
    if call.incomplete is None:
        return dumps(call.arguments).decode()
    return call.incomplete or "{"


def find_complete_calls(reply: Reply) -> list[ToolCall]:
    """List the calls that were not cut off. A format whose arguments are objects can express only these."""
    return [call for call in reply.message.tool_calls if call.incomplete is None]
