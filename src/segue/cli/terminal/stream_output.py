"""Shows a streamed reply. The answer goes to stdout, and everything else to stderr."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from segue.cli.terminal.standard_streams import print_notice, print_warning
from segue.cli.terminal.transcript import format_tool_part
from segue.core.events import Event, ReasoningDelta, Restart, TextDelta, Wait
from segue.core.messages import ToolCall, ToolResult
from segue.core.replies import Reply
from segue.core.streams import Stream

if TYPE_CHECKING:
    from segue.cli.terminal.live_screen import LiveScreen

ToolCallHandler = Callable[[ToolCall], None]


def show_stream(
    stream: Stream,
    *,
    show_answer: bool = True,
    show_reasoning: bool = False,
    on_tool_call: ToolCallHandler | None = None,
) -> Reply:
    """Read a stream to its end, and return its reply.

    A terminal shows the answer as it arrives. A pipe gets it only when it is whole, since a stream may start again.

    Args:
        stream: A stream that has not been read yet.
        show_answer: If False, nothing goes to stdout. Notices and warnings still go to stderr.
        show_reasoning: Whether a terminal also shows what the model thinks.
        on_tool_call: Is called for each tool call, and may use the terminal to ask the user about it.
    """
    draws_live = show_answer and sys.stdout.isatty()
    with _hide_wait_logs():
        reply = _draw_stream(stream, show_reasoning, on_tool_call) if draws_live else _read_stream(stream, on_tool_call)
    if show_answer and not draws_live:
        line_end = "" if reply.text.endswith("\n") else "\n"
        print(reply.text, end=line_end, flush=True)
    _warn_if_incomplete(reply)
    return reply


def _read_stream(stream: Stream, on_tool_call: ToolCallHandler | None) -> Reply:
    """Read a stream without showing its text."""
    with stream:
        for event in stream:
            _report_event(event)
            if on_tool_call and isinstance(event, ToolCall):
                on_tool_call(event)
        return stream.reply


def _draw_stream(stream: Stream, show_reasoning: bool, on_tool_call: ToolCallHandler | None) -> Reply:
    """Read a stream, and draw its text as it arrives."""
    # This imports Rich, which is slow and which a pipe does not need.
    from segue.cli.terminal.live_screen import LiveScreen

    screen = LiveScreen(sys.stdout)
    with contextlib.ExitStack() as live_area:
        live_area.enter_context(screen.show_live_area())
        with stream:
            for event in stream:
                _draw_event(event, screen, show_reasoning)
                if on_tool_call and isinstance(event, ToolCall):
                    # The live area would draw over a question, and hide what the user types.
                    live_area.close()
                    on_tool_call(event)
                    live_area.enter_context(screen.show_live_area())
            return stream.reply


def _draw_event(event: Event, screen: "LiveScreen", show_reasoning: bool) -> None:
    match event:
        case TextDelta(text):
            screen.write(text)
        case ReasoningDelta(text) if show_reasoning:
            screen.write(text, "dim italic")
        case ReasoningDelta():
            screen.set_status("Thinking")
        case Wait(seconds, reason):
            screen.set_status(f"Waiting ({reason})", seconds)
        case Restart() | ToolCall() | ToolResult():
            screen.finish_block()
            _report_event(event)


def _report_event(event: Event) -> None:
    """Print a line on stderr for a wait, a restart or the use of a tool. Other events print nothing."""
    if isinstance(event, Wait):
        print_notice(f"Waiting {event.seconds:.1f} s ({event.reason}).")
    elif isinstance(event, Restart):
        print_warning(f"The answer broke off ({event.reason.rstrip('.')}). Starting again.")
    elif isinstance(event, ToolCall | ToolResult):
        print_notice(format_tool_part(event))


def _warn_if_incomplete(reply: Reply) -> None:
    if reply.stop == "length":
        print_warning("The answer was cut off at the output limit. --max-tokens sets it.")
    elif reply.stop == "content_filter":
        print_warning("The provider's content filter stopped the answer.")
    elif reply.stop == "other":
        print_warning(f"The answer may be unfinished: the provider stopped it with {reply.raw_stop}.")
    elif not reply.text.strip() and not reply.tool_calls:
        print_warning("The model's answer is empty.")


@contextlib.contextmanager
def _hide_wait_logs() -> Iterator[None]:
    """Drop the log records about waits. A stream has an event for each wait, so the user would be told twice."""
    logger = logging.getLogger("segue")
    logger.addFilter(_is_not_about_wait)
    try:
        yield
    finally:
        logger.removeFilter(_is_not_about_wait)


def _is_not_about_wait(record: logging.LogRecord) -> bool:
    fields: dict[str, object] = getattr(record, "segue", {})
    return fields.get("event") != "wait"
