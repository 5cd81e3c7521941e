"""Collects a reply while it arrives. Every decoder writes into a `ReplyBuilder`, for streamed and whole responses."""

import os
from collections.abc import Sequence
from typing import Any

from segue.catalog.entries import ErrorRule
from segue.catalog.facts import Facts
from segue.core.errors import ProviderError, ServerError
from segue.core.events import Event, ReasoningDelta, TextDelta, ToolCallDelta
from segue.core.inputs import parse_tool_call
from segue.core.json import Json, dumps
from segue.core.messages import Part, Reasoning, Text, ToolCall
from segue.core.records import Usage
from segue.core.replies import Stop
from segue.core.tools import Tool
from segue.wire.arguments import repair_call
from segue.wire.errors import STATUS_OK, classify_error
from segue.wire.think_tags import ThinkTagParser

_CALL_ID_BYTES = 12
"""Random bytes in the id that a tool call gets if the provider gave it none."""


class PartBuilder:
    """A text, reasoning or tool call part that is still arriving."""

    __slots__ = ("chunks", "id", "index", "is_incomplete", "kind", "name", "native")

    def __init__(self, kind: type[Text | Reasoning | ToolCall]) -> None:
        self.kind = kind
        self.chunks: list[str] = []
        """The text so far. For a tool call, this is the JSON text of its arguments."""
        self.native: Json | None = None
        """Fields that only this provider understands, and that must go back to it with the part."""

        # The rest is only for tool calls.
        self.id = ""
        self.name = ""
        self.index = 0
        """The call's position among the calls of the reply."""
        self.is_incomplete = False
        """Whether the arguments are known to be unfinished, even if they are valid JSON."""

    def snapshot(self) -> Part:
        """Return the part as it is now. A tool call is returned without its arguments."""
        if self.kind is Text:
            return Text("".join(self.chunks), self.native)
        if self.kind is Reasoning:
            return Reasoning("".join(self.chunks), self.native)
        return ToolCall(self.id, self.name, {}, None, self.native)


class ReplyBuilder:
    """Collects the parts of one reply from a `Decoder`, and makes the events that a stream yields.

    Segue makes the builder and gives it to the decoder. The decoder then:

    - passes on the content as it arrives, with `add_text`, `add_reasoning`, `start_tool_call`, `add_arguments` and
      `add_part`;
    - sets `usage`, and `cost` if the provider states it;
    - calls `finish` when the provider says that the reply is over, or raises the result of `make_error`.

    The builder does what is the same for all formats. It separates reasoning in `<think>` tags from the answer, finds
    tool calls that were written as text, and parses and repairs the arguments of calls.

    Args:
        facts: What is known about the model.
        tools: The tools of the request, by the name under which the model knows them.
        rules: The provider's own rules for classifying errors.
        read_calls: Whether to look for tool calls in the text.

    Example:
        ```python
        builder.add_text("Let me look.")
        call = builder.start_tool_call("call_1", "get_weather")
        builder.add_arguments(call, '{"city": ')
        builder.add_arguments(call, '"Oslo"}')
        builder.usage = segue.Usage(input=31, output=12)
        builder.finish("tool_use", {"end_turn": "stop", "tool_use": "tool_calls"})
        ```
    """

    def __init__(
        self, facts: Facts, tools: dict[str, Tool], rules: Sequence[ErrorRule] = (), read_calls: bool = False
    ) -> None:
        # A decoder sets these.
        self.usage: Usage | None = None
        """The provider's token counts. If they stay None, Segue estimates them."""
        self.uncounted: Usage | None = None
        """Tokens that are billed although `usage` leaves them out."""
        self.hour_writes = 0
        """How many of the tokens written to the cache are kept for an hour. They cost more."""
        self.cost: float | None = None
        """The cost in US dollars, if the provider states it."""
        self.resume: Json | None = None
        """If the provider has paused the reply: the fields to add to the request, to ask for the rest."""
        self.final_payload = b""
        """The response's body, or the event that ended the stream. Fields unknown to Segue are passed on from it."""
        self.progress = 0
        """Add 1 for output that makes no event, such as a server-side tool at work. It shows that a stream is alive."""

        # A decoder may read these.
        self.tools = tools
        """The tools of the request, by the name under which the model knows them."""
        self.tool_calls: list[PartBuilder] = []
        """The tool calls that have been started, in order."""
        self.stop: Stop | None = None
        """Why the reply ended. It is None until `finish` is called."""
        self.raw_stop: str | None = None
        """Why the reply ended, in the provider's own word."""

        # These are for the code that reads the reply.
        self.events: list[Event] = []
        """The events that the reader has not yet taken."""
        self.emits_parts = False
        """Whether each part, except a call, is added to `events` when it ends. For a reader that re-encodes them."""

        self._error_rules = rules
        self._parts: list[PartBuilder | Part] = []
        self._open_text: PartBuilder | None = None
        self._open_reasoning: PartBuilder | None = None
        self._starts_in_reasoning = facts.starts_in_reasoning
        self._answer_has_begun = False
        self._think_parser: ThinkTagParser | None = None
        self._call_parser = None
        if read_calls and tools:
            # Its patterns take time to compile, and most requests have no tools.
            from segue.wire.call_tags import CallTagParser

            self._call_parser = CallTagParser(tools, self._append_text, self._add_call_from_text)

    def add_text(self, text: str) -> None:
        """Add more of the answer. The text may be empty, and may hold think tags or tool calls, or pieces of them."""
        if not self._answer_has_begun:
            self._add_leading_text(text)
        elif self._call_parser is None:
            self._append_text(text)
        else:
            self._call_parser.feed(text)

    def end_text(self, native: Json | None = None) -> None:
        """End the current text part, so that further text starts a new one. The last part need not be ended.

        Args:
            native: Fields that must go back to the provider with the part, such as its id or citations.
        """
        if self._think_parser is not None:
            self._think_parser.flush()
        if native:
            if self._open_text is None:
                self._open_text = self._start_part(Text)
            self._open_text.native = native
        if self.emits_parts and self._open_text is not None:
            self._emit_part(self._open_text.snapshot())
        self._open_text = None

    def add_reasoning(self, text: str) -> None:
        """Add more of the model's reasoning. The text may be empty."""
        if not text:
            return
        if self._open_reasoning is None:
            self._open_reasoning = self._start_part(Reasoning)
            # A server that sends reasoning apart from the answer has already removed the think tags.
            self._starts_in_reasoning = False
            if self._think_parser is not None:
                self._think_parser.starts_in_reasoning = False
        self._open_reasoning.chunks.append(text)
        self.events.append(ReasoningDelta(text))

    def sign_reasoning(self, native: Json) -> None:
        """Attach the provider's own fields to the current reasoning part. If there is none, start one without text.

        Args:
            native: Fields that must go back to the provider with the part, such as a signature or encrypted content.
        """
        if self._open_reasoning is None:
            self._open_reasoning = self._start_part(Reasoning)
        self._open_reasoning.native = native
        self.progress += 1

    def end_reasoning(self) -> None:
        """End the current reasoning part, so that further reasoning starts a new one."""
        if self.emits_parts and self._open_reasoning is not None:
            self._emit_part(self._open_reasoning.snapshot())
        self._open_reasoning = None

    def start_tool_call(self, id: str | None, name: str, native: Json | None = None) -> PartBuilder:
        """Start a tool call. Several calls may be open at once, and none needs to be ended.

        Args:
            id: The provider's id for the call. If there is none, the call gets a random one.
            name: The tool's name, as the model wrote it.
            native: Fields that must go back to the provider with the call.

        Returns:
            The call, to pass to `add_arguments`.
        """
        call = self._start_part(ToolCall)
        call.id = id or f"call_{os.urandom(_CALL_ID_BYTES).hex()}"
        call.name = name
        call.native = native
        call.index = len(self.tool_calls)
        self.tool_calls.append(call)
        self.add_arguments(call, "")  # The event tells the reader of the call at once.
        return call

    def add_arguments(self, call: PartBuilder, arguments: Any) -> None:
        """Add to the arguments of a tool call.

        Args:
            call: What `start_tool_call` returned.
            arguments: The next piece of the arguments' JSON text, or all the arguments as a dict.
        """
        text = arguments if isinstance(arguments, str) else dumps(arguments).decode()
        call.chunks.append(text)
        # The model may know a tool by another name than the caller does.
        tool = self.tools.get(call.name)
        name = tool.name if tool else call.name
        self.events.append(ToolCallDelta(call.index, call.id, name, text))

    def add_part(self, part: Part) -> None:
        """Add a part that arrives complete, such as an `Image`, or an `Opaque` block that only the provider knows."""
        self._parts.append(part)
        if self.emits_parts:
            self._emit_part(part)
        self.progress += 1

    def finish(self, reason: str | None, stops: dict[str, Stop]) -> None:
        """Record that the provider has ended the reply. `usage` may still be set afterwards.

        Args:
            reason: The provider's word for why the reply ended. No reason counts as a normal end.
            stops: Maps the provider's words to "stop", "length", "tool_calls" or "content_filter". Any other word
                becomes "other", so that it is never taken for success.
        """
        if reason:
            self.raw_stop = reason
            self.stop = stops.get(reason, "other")
        else:
            self.raw_stop = None
            self.stop = "stop"

    def make_error(self, body: Any) -> ProviderError:
        """Make the error to raise for a failure that is reported inside a successful response.

        Args:
            body: The body or event that reports the failure, as bytes or as parsed JSON.

        Returns:
            An error whose class tells the cause, such as a `RateLimitError`.
        """
        return classify_error(STATUS_OK, body, self._error_rules)

    def parts_so_far(self) -> list[Part]:
        """Return the parts as they are now. Tool calls are returned without their arguments."""
        return [part.snapshot() if isinstance(part, PartBuilder) else part for part in self._parts]

    def text_so_far(self, *kinds: type) -> str:
        """Join the text that has arrived in parts of the given kinds: `Text`, `Reasoning` or `ToolCall`."""
        chunks: list[str] = []
        for part in self._parts:
            if isinstance(part, PartBuilder) and part.kind in kinds:
                chunks += part.chunks
        return "".join(chunks)

    def build(self) -> tuple[Part, ...]:
        """Return the finished parts, add the last events, and settle `stop`. Segue calls this; a decoder does not.

        Raises:
            ServerError: The model gave no answer, and wrote a tool call inside its reasoning.
        """
        if self._think_parser is not None or self._call_parser is not None:
            self._finish_tag_parsers()
        self._settle_stop()
        parts: list[Part] = []
        for part in self._parts:
            if not isinstance(part, PartBuilder):
                parts.append(part)
            elif part.kind is ToolCall:
                call = self._build_tool_call(part)
                parts.append(call)
                self.events.append(call)
            else:
                parts.append(part.snapshot())
        return tuple(parts)

    # Text passes through up to three steps: think tags are taken out, tool calls are taken out, and the rest is kept.

    def _add_leading_text(self, text: str) -> None:
        """Take text that arrives before the answer has begun, and so may be reasoning in think tags."""
        if self._think_parser is None:
            if text == "":
                return
            if text[0].isalnum() and not self._starts_in_reasoning:
                self._begin_answer(text)  # Most replies start with a word, and need no parser.
                return
            self._think_parser = ThinkTagParser(self.add_reasoning, self._begin_answer, self._starts_in_reasoning)
        self._think_parser.feed(text)

    def _begin_answer(self, text: str) -> None:
        """Take the first text of the answer. From here on, think tags are ordinary text."""
        self._answer_has_begun = True
        self.add_text(text)

    def _append_text(self, text: str) -> None:
        """Keep text that is known to be part of the answer."""
        if not text:
            return
        if self._open_text is None:
            self._open_text = self._start_part(Text)
        self._open_text.chunks.append(text)
        self.events.append(TextDelta(text))

    def _add_call_from_text(self, parsed: ToolCall) -> None:
        """Add a tool call that the model wrote inside its answer. Text after it starts a new part."""
        call = self.start_tool_call(None, parsed.name)
        if parsed.incomplete is None:
            self.add_arguments(call, parsed.arguments)
        else:
            call.is_incomplete = True
            self.add_arguments(call, parsed.incomplete)
        self._open_text = None

    def _start_part(self, kind: type[Text | Reasoning | ToolCall]) -> PartBuilder:
        part = PartBuilder(kind)
        self._parts.append(part)
        return part

    def _emit_part(self, part: Part) -> None:
        # A part is not an `Event`. Only a reader that has set `emits_parts` receives one.
        self.events.append(part)  # type: ignore[arg-type]

    def _finish_tag_parsers(self) -> None:
        """Take the text that the parsers still hold, and deal with an answer or a call left inside the reasoning."""
        if self._think_parser is not None:
            self._think_parser.flush()
        if self._call_parser is not None:
            self._call_parser.flush()
        if self.stop != "stop" or self.tool_calls:
            return

        if self._call_parser is not None:
            has_answer = bool(self.text_so_far(Text).strip())
            if not has_answer and self._call_parser.has_opening_tag(self.text_so_far(Reasoning)):
                # A call inside reasoning is never run. This error makes Segue ask the model again.
                raise ServerError(
                    "The model wrote a tool call inside its reasoning, and gave no answer", status=STATUS_OK
                )
        if self._think_parser is not None and self._think_parser.is_in_reasoning:
            # The model has answered, and has forgotten the closing tag.
            self._append_text(self.text_so_far(Reasoning).strip())

    def _settle_stop(self) -> None:
        """Make `stop` and the tool calls agree. Some providers say "stop" after a call, or "tool_calls" without one."""
        if self.stop in ("stop", "tool_calls"):
            self.stop = "tool_calls" if self.tool_calls else "stop"
        elif self.tool_calls:
            # The reply was cut short. A call that has no arguments yet is not a call that takes none.
            last_call = self.tool_calls[-1]
            if not any(last_call.chunks):
                last_call.is_incomplete = True

    def _build_tool_call(self, part: PartBuilder) -> ToolCall:
        """Parse and repair the arguments of a call."""
        arguments_text = "".join(part.chunks)
        if part.is_incomplete:
            call = ToolCall(part.id, part.name, {}, incomplete=arguments_text)
        else:
            call = parse_tool_call(part.id, part.name, arguments_text, part.native)
        return repair_call(call, self.tools.get(part.name))
