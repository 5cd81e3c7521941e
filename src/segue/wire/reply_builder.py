"""A reply while it arrives. Every decoder writes into one, for streamed and whole responses alike."""

import os
from collections.abc import Sequence
from typing import Any

from segue.catalog.facts import ErrorRule, Facts
from segue.core.errors import ProviderError
from segue.core.events import Event, ReasoningDelta, TextDelta, ToolCallDelta
from segue.core.inputs import parse_tool_call
from segue.core.json import Json, dumps
from segue.core.messages import Part, Reasoning, Text, ToolCall
from segue.core.replies import Stop, Usage
from segue.core.tools import Tool
from segue.wire.arguments import unwrapped
from segue.wire.errors import classify_error
from segue.wire.think_tags import ThinkTags


class PartBuilder:
    """A part that is still growing."""

    __slots__ = ("chunks", "cut", "id", "index", "kind", "name", "native")

    def __init__(self, kind: type[Text | Reasoning | ToolCall]) -> None:
        self.kind = kind
        self.chunks: list[str] = []
        self.native: Json | None = None
        self.id = self.name = ""
        self.index = 0
        self.cut = False
        """A call's arguments are known to be unfinished, even if they parse."""


def _so_far(part: PartBuilder | Part) -> Part:
    if not isinstance(part, PartBuilder):
        return part
    if part.kind is ToolCall:
        return ToolCall(part.id, part.name, {}, None, part.native)
    return (Text if part.kind is Text else Reasoning)("".join(part.chunks), part.native)


class ReplyBuilder:
    """Collects parts, and queues an event for each addition in `events`."""

    def __init__(
        self, facts: Facts, tools: dict[str, Tool], rules: Sequence[ErrorRule] = (), read_calls: bool = False
    ) -> None:
        self.events: list[Event] = []
        self.stop: Stop | None = None
        """None until the provider has said that the reply is over."""
        self.raw_stop: str | None = None
        self.usage: Usage | None = None
        self.uncounted: Usage | None = None
        """Tokens that are billed although `usage` leaves them out."""
        self.hour_writes = 0
        """How many of the cache writes last an hour, and so cost more."""
        self.cost: float | None = None
        """The provider's own figure."""
        self.resume: Json | None = None
        """Fields with which the request must be sent again for the rest of the reply."""
        self.final_payload = b""
        """The body, or the event that ended the stream."""
        self.progress = 0
        """Counts output that makes no event, such as a server-side tool at work."""
        self.emits_parts = False
        """Each part but a call joins `events` as it ends, for a consumer that writes a stream of its own."""
        self.calls: list[PartBuilder] = []
        self.tools, self._rules = tools, rules
        self._parts: list[PartBuilder | Part] = []
        self._text: PartBuilder | None = None
        self._reasoning: PartBuilder | None = None
        self._call_tags = None
        if read_calls and tools:
            from segue.wire.call_tags import CallTags

            self._call_tags = CallTags(tools, self._say, self._written_call)
        self._answer = self._call_tags.feed if self._call_tags else self._say
        self._think_tags = ThinkTags(self.reasoning, self._answer, facts.starts_in_reasoning)

    def text(self, text: str) -> None:
        """More of the answer, which may hold think tags or written calls."""
        if self._think_tags.done:
            self._answer(text)
        else:
            self._think_tags.feed(text)

    def _say(self, text: str) -> None:
        if text:
            if self._text is None:
                self._text = self._open(Text)
            self._text.chunks.append(text)
            self.events.append(TextDelta(text))

    def reasoning(self, text: str) -> None:
        if text:
            if self._reasoning is None:
                self._reasoning = self._open(Reasoning)
                self._think_tags.opened = False  # A server that sends reasoning apart has dealt with the tags.
            self._reasoning.chunks.append(text)
            self.events.append(ReasoningDelta(text))

    def end_text(self, native: Json | None = None) -> None:
        """End the text part, so that further text makes a new one."""
        self._think_tags.flush()
        if native:
            self._text = self._text or self._open(Text)
            self._text.native = native
        self._mark(self._text)
        self._text = None

    def sign_reasoning(self, native: Json) -> None:
        """Set the native fields of the reasoning part, which may have no text."""
        self._reasoning = self._reasoning or self._open(Reasoning)
        self._reasoning.native = native
        self.progress += 1

    def end_reasoning(self) -> None:
        self._mark(self._reasoning)
        self._reasoning = None

    def call(self, id: str | None, name: str, native: Json | None = None) -> PartBuilder:
        """Begin a tool call. One without an id gets one."""
        piece = self._open(ToolCall)
        piece.id, piece.name, piece.native = id or f"call_{os.urandom(12).hex()}", name, native
        piece.index = len(self.calls)
        self.calls.append(piece)
        self.arguments(piece, "")
        return piece

    def arguments(self, call: PartBuilder, more: Any) -> None:
        """More of a call's arguments as JSON text, or all of them as a value."""
        text = more if isinstance(more, str) else dumps(more).decode()
        call.chunks.append(text)
        tool = self.tools.get(call.name)
        self.events.append(ToolCallDelta(call.index, call.id, tool.name if tool else call.name, text))

    def _written_call(self, call: ToolCall) -> None:
        piece = self.call(None, call.name)
        piece.cut = call.incomplete is not None
        self.arguments(piece, call.arguments if call.incomplete is None else call.incomplete)
        self._text = None

    def add(self, part: Part) -> None:
        """A part that arrives in one piece."""
        self._parts.append(part)
        self._mark(part)
        self.progress += 1

    def _mark(self, part: PartBuilder | Part | None) -> None:
        if self.emits_parts and part:
            self.events.append(_so_far(part))  # type: ignore[arg-type]

    def parts_so_far(self) -> list[Part]:
        """The parts as they stand, the calls without their arguments."""
        return [_so_far(part) for part in self._parts]

    def finish(self, raw: str | None, stops: dict[str, Stop]) -> None:
        """The provider says that the reply is over. A reason that `stops` does not know is never taken for success."""
        self.raw_stop = raw or None
        self.stop = stops.get(raw, "other") if raw else "stop"

    def failure(self, body: Any) -> ProviderError:
        """The error for an error body or event inside a 200."""
        return classify_error(200, body, self._rules)

    def _open(self, kind: type[Text | Reasoning | ToolCall]) -> PartBuilder:
        piece = PartBuilder(kind)
        self._parts.append(piece)
        return piece

    def text_so_far(self, *kinds: type) -> str:
        """What has arrived so far in parts of these kinds."""
        return "".join(
            c for piece in self._parts if isinstance(piece, PartBuilder) and piece.kind in kinds for c in piece.chunks
        )

    def build(self) -> tuple[Part, ...]:
        """The finished parts. This queues the last events and settles `stop`."""
        self._think_tags.flush()
        if self._call_tags:
            self._call_tags.flush()
        if self._call_tags and self.stop == "stop" and not (self.calls or self.text_so_far(Text).strip()):
            self._call_tags.refuse_stranded(self.text_so_far(Reasoning))
        if self.stop == "stop" and self._think_tags.unclosed and not self.calls:
            self._say(self.text_so_far(Reasoning).strip())  # The model has answered and forgotten the closing tag.
        if self.stop in ("stop", "tool_calls"):
            self.stop = "tool_calls" if self.calls else "stop"
        elif self.calls and not any(self.calls[-1].chunks):
            self.calls[-1].cut = True  # No arguments yet is not the same as none.
        return tuple([self._finished(part) if isinstance(part, PartBuilder) else part for part in self._parts])

    def _finished(self, piece: PartBuilder) -> Part:
        if piece.kind is not ToolCall:
            return _so_far(piece)
        text = "".join(piece.chunks)
        call = (
            ToolCall(piece.id, piece.name, {}, text)
            if piece.cut
            else parse_tool_call(piece.id, piece.name, text, piece.native)
        )
        call = unwrapped(call, self.tools.get(piece.name))
        self.events.append(call)
        return call
