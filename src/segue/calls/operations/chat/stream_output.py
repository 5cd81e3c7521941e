"""What a stream's consumer has been shown, and what follows from that when the stream breaks."""

from segue.calls.context import FormatSink
from segue.calls.operations.chat.continuation import Continuation
from segue.core.copies import copy_call
from segue.core.errors import Error, ProviderError, StreamError
from segue.core.events import Event, Restart, Sink, TextDelta
from segue.core.messages import Origin, Part, ToolCall
from segue.core.records import Attempt
from segue.wire import ReplyBuilder


class StreamOutput:
    """Passes a call's events to its sink. If a stream breaks, the consumer is told before a new answer begins.

    Args:
        sink: The consumer.
        format_sink: The consumer again, if it writes a format of its own.
    """

    def __init__(self, sink: Sink, format_sink: FormatSink | None) -> None:
        self._sink = sink
        self._texts: list[str] = []
        """The text that the consumer holds."""
        self._has_output = False
        """Whether the consumer has had events from the latest attempt."""
        self._format_sink = format_sink
        self.wants_parts = format_sink is not None
        self.continuation: Continuation | None = None
        """Set while the next attempt is to carry on from where a broken one stopped."""

    def begin_attempt(self, origin: Origin, record: Attempt, builder: ReplyBuilder) -> None:
        """Tell a sink that `wants_parts` which attempt's events follow."""
        if self._format_sink:
            self._format_sink.begin_attempt(origin, record, builder)

    async def send(self, events: list[Event], is_last: bool = False) -> None:
        """Pass on a batch of the latest attempt's events."""
        if self.continuation:
            events = self.continuation.trim_repetition(events, is_last)
        if events:
            self._has_output = True
            self._texts += [event.text for event in events if type(event) is TextDelta]
            await self._sink.send(events)

    async def finish(self, events: list[Event], parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """Pass on an attempt's last events. Return its parts, with the text of any attempt that it carries on."""
        # The reply's own calls may become a session's history, so the consumer gets copies.
        await self.send([copy_call(event) if type(event) is ToolCall else event for event in events], is_last=True)
        return self.continuation.join_parts(parts) if self.continuation else parts

    async def handle_break(self, error: ProviderError, on_break: str | None) -> None:
        """Act on a failed attempt, if the consumer has had any of its output.

        `on_break` is the option of that name: `restart`, `continue` or `fail`. None stands for `restart`.

        Raises:
            StreamError: No other attempt may follow.
        """
        if not self._has_output:
            return
        self._has_output = False
        text = "".join(self._texts)
        if isinstance(error, StreamError):
            error.partial = text
        wants_to_continue = on_break == "continue"
        if wants_to_continue and text:
            self.continuation = Continuation(text)
            return
        if on_break == "fail" or (text and not self._sink.retractable):
            raise _as_stream_error(error, text)
        if wants_to_continue and not self._sink.retractable:
            return  # It has seen only reasoning, which it cannot take back, so the next attempt simply follows.
        self.forget_text()
        await self._sink.send([Restart(error.message)])

    def forget_text(self) -> None:
        """Begin anew, as the consumer has been given a whole answer or is about to discard what it has."""
        self._texts = []
        self._has_output = False
        self.continuation = None

    def raise_if_unfinished(self, error: Error) -> None:
        """Raise a call's last error as a `StreamError`, if the consumer holds text that no attempt has finished."""
        if self._texts and isinstance(error, ProviderError) and not isinstance(error, StreamError):
            raise _as_stream_error(error, "".join(self._texts)) from None


def _as_stream_error(error: ProviderError, partial: str) -> StreamError:
    broken = error if isinstance(error, StreamError) else StreamError(error.message, status=error.status)
    broken.model = error.model
    broken.partial = partial
    return broken
