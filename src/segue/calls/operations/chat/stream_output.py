"""What a stream's consumer has been shown, and what follows from that when the stream breaks."""

from segue.calls.context import ReplySink
from segue.calls.operations.chat.continuation import Continuation
from segue.core.copies import copy_call
from segue.core.errors import Error, ProviderError, StreamError
from segue.core.events import Event, Restart, Sink, TextDelta
from segue.core.messages import Origin, Part, ToolCall
from segue.core.records import Attempt
from segue.wire import ReplyBuilder


class StreamOutput:
    """Passes a call's events to its sink. A second attempt is never joined to the first without a word.

    Args:
        sink: The consumer.
        on_break: The option of that name: `restart`, `continue` or `fail`. None stands for `restart`.
    """

    def __init__(self, sink: Sink, on_break: str | None) -> None:
        self._sink = sink
        self._on_break = on_break
        self._texts: list[str] = []
        """The text that the consumer holds."""
        self._has_output = False
        """Whether the consumer has had events from the latest attempt."""
        self.wants_parts = isinstance(sink, ReplySink)
        self.continuation: Continuation | None = None
        """Set while the next attempt is to carry on from where a broken one stopped."""

    def begin_attempt(self, origin: Origin, record: Attempt, builder: ReplyBuilder) -> None:
        """Tell a sink that `wants_parts` which attempt's events follow."""
        if isinstance(self._sink, ReplySink):
            self._sink.begin_attempt(origin, record, builder)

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

    async def handle_break(self, error: ProviderError) -> None:
        """Act on a failed attempt by `on_break`, if the consumer has had any of its output.

        Raises:
            StreamError: No other attempt may follow.
        """
        if not self._has_output:
            return
        self._has_output = False
        text = "".join(self._texts)
        if isinstance(error, StreamError):
            error.partial = text
        if self._on_break == "continue" and text:
            self.continuation = Continuation(text)
        elif self._on_break == "fail" or (text and not self._sink.retractable):
            raise _as_stream_error(error, text)
        elif self._on_break != "continue" or self._sink.retractable:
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
