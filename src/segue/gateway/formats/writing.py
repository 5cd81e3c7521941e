"""What the writers of replies share: the order of blocks, and the meaning of errors."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import ClassVar

import msgspec
from msgspec import Struct

from segue.core.errors import Error, ProviderError
from segue.core.events import ReasoningDelta, TextDelta
from segue.core.json import Json, dumps
from segue.core.messages import Media, Opaque, Origin, Part, Reasoning, Text, ToolCall
from segue.core.replies import Reply
from segue.gateway.formats.parsing import ParsedRequest
from segue.gateway.formats.reasoning_envelope import BLANK, pack

_PIECE = 8192
"""Characters in one delta. Some clients read a stream with a line buffer of 64 KB."""
# A provider's refusal of the operator's key or credit is no fault of the caller's key.
_STATUSES = {"input": 400, "bad_request": 400, "context_length": 400, "budget": 402, "not_found": 404}
_STATUSES |= {"session": 409, "rate_limit": 429, "config": 503, "store": 503}


class HttpError(Exception):
    """An error as a caller is told it. `kind` is an `Error`'s, or one of the gateway's own."""

    def __init__(self, status: int, kind: str, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.status, self.kind, self.message, self.wait = status, kind, message, wait

    @classmethod
    def of(cls, error: Error) -> "HttpError":
        wait = error.retry_after if isinstance(error, ProviderError) else None
        return cls(_STATUSES.get(error.kind, 502), error.kind, str(error), wait)


class ResponseWriter:
    """Writes one reply: as a stream into `out`, block after block, or as one body.

    Tool calls come last and whole, because only then are their arguments checked and their signatures known.
    """

    api: ClassVar[str]
    shows: ClassVar[bool] = False
    """The native fields of text and calls can be shown to a client of the model's own format."""

    def __init__(self, accepted: ParsedRequest) -> None:
        self.accepted, self.stream = accepted, accepted.stream
        self.id, self.created = os.urandom(12).hex(), int(time.time())
        self.out: list[bytes] = []
        self.model, self.own = accepted.passed.model, False
        self._origin: Origin | None = None
        self._parts: Callable[[], Sequence[Part]] = tuple
        self._open: type | None = None
        self._said: list[str] = []
        self._carried = BLANK

    def begin(self, model: str, origin: Origin | None, parts: Callable[[], Sequence[Part]]) -> None:
        """A model is answering, and `parts` gives what it has said so far."""
        self.model, self._origin, self._parts = model, origin, parts
        self.own = origin is not None and origin.api == self.api

    def add(self, events: Iterable[object]) -> None:
        """Write deltas, and the ends of parts."""
        for event in events:
            if type(event) is TextDelta:
                self._say(Text, event.text)
            elif type(event) is ReasoningDelta:
                self._say(Reasoning, event.text)
            elif type(event) is Text:
                if self._open is Text:
                    self.end_block(event.native if self.own else None)
            elif type(event) is Reasoning:
                if not event.text:
                    self._say(Reasoning, "")
                if self._open is Reasoning:
                    self.end_block()
            elif isinstance(event, Media) or (self.own and isinstance(event, Opaque)):
                self.end_block()
                self.part(event)

    def replay(self, reply: Reply) -> None:
        """Write all of a reply of which nothing was streamed, but for its calls."""
        self.begin(reply.model, reply.message.origin, lambda: reply.message.parts)
        for part in reply.message.parts:
            if isinstance(part, Text | Reasoning) and part.text:
                self._say(type(part), part.text)
            self.add((part,))
        self.end_block()

    def _say(self, kind: type, text: str) -> None:
        if kind is not self._open:
            self.end_block()
            self._open = kind
            self.open(kind is Reasoning)
        self._said.append(text)
        if self.stream:
            while len(text) > _PIECE:
                self.delta(kind is Reasoning, text[:_PIECE])
                text = text[_PIECE:]
            self.delta(kind is Reasoning, text)

    def end_block(self, native: Json | None = None) -> None:
        """End the text or reasoning that is being written, if any."""
        if self._open:
            thought, text, self._open, self._said = self._open is Reasoning, "".join(self._said), None, []
            self.close(thought, text, native or {})

    def carrier(self, reply: Reply | None = None) -> str:
        """The carrier for the reply, or for as much of it as is sure. It is blank if the client has it already."""
        parts = list(reply.message.parts if reply else self._parts())
        while self.stream and not reply and parts and not isinstance(parts[-1], Reasoning):
            parts.pop()
        if not any(type(part) is not Text or part.native for part in parts):
            return BLANK
        before, self._carried = self._carried, pack(self._origin, parts, self.api, self.shows)
        return BLANK if self._carried == before else self._carried

    def theirs(self, reply: Reply) -> Json:
        """How a model of the client's format closed its reply. What Segue does not know of that is handed on."""
        return msgspec.json.decode(reply.passthrough.payload) if reply.passthrough else {}

    def emit(self, data: Json, name: str = "") -> None:
        """Write one event, if this is a stream."""
        if self.stream:
            self.out.append(b"%sdata: %s\n\n" % (b"event: %s\n" % name.encode() if name else b"", dumps(data)))

    def heartbeat(self) -> None:
        """Write a sign of life."""
        self.out.append(b": ping\n\n")

    def start(self, input: int) -> None:
        """Write what comes before the first block. `input` is the prompt's tokens, as far as they are known."""

    def open(self, thought: bool) -> None:
        """Begin a block of text or of reasoning."""

    def delta(self, thought: bool, text: str) -> None:
        """Stream more of the open block."""
        raise NotImplementedError

    def close(self, thought: bool, text: str, native: Json) -> None:
        """End the open block, whose whole text this is."""
        raise NotImplementedError

    def part(self, part: Media | Opaque) -> None:
        """Write media, or a block of the client's own format."""
        raise NotImplementedError

    def finish(self, reply: Reply) -> Json:
        """Write the calls and the end. Gives the body, for a reply that is not streamed."""
        raise NotImplementedError

    def fail(self, failure: HttpError) -> None:
        """End a stream with an error."""
        self.emit(self.error(failure))

    @staticmethod
    def error(failure: HttpError) -> Json:
        """The body of an error."""
        raise NotImplementedError


def others(wire: Json, *known: str) -> Json:
    """The other fields."""
    return {name: value for name, value in wire.items() if name not in known}


def arguments_of(call: ToolCall) -> str:
    """A call's arguments as JSON text. Unfinished ones stay so, and thus cannot be run."""
    return dumps(call.arguments).decode() if call.incomplete is None else call.incomplete or "{"


def whole_calls(reply: Reply) -> tuple[list[ToolCall], bool]:
    """For formats whose arguments are objects: the calls that can be run, and whether another was cut off."""
    calls = [call for call in reply.message.tool_calls if call.incomplete is None]
    return calls, len(calls) < len(reply.message.tool_calls)


class InboundFormat(Struct, frozen=True):
    """A format run backwards."""

    accept: Callable[[bytes], ParsedRequest]
    answer: type[ResponseWriter]
    flags: str = ""
    """The header in which callers turn features on."""
