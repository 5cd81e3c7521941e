"""Following a stream for the user: the answer goes to stdout, and all else to stderr."""

import contextlib
import logging
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from segue.cli import terminal
from segue.core.events import Event, ReasoningDelta, Restart, TextDelta, Wait
from segue.core.json import dumps
from segue.core.messages import ToolCall, ToolResult
from segue.core.replies import Reply
from segue.core.streams import Stream

if TYPE_CHECKING:
    from segue.cli.screen import Screen

_UNFINISHED = {
    "length": "The answer was cut off at the output limit. --max-tokens sets it.",
    "content_filter": "The provider's content filter stopped the answer.",
}


def watch(
    stream: Stream, *, reasoning: bool = False, answer: bool = True, on_call: Callable[[ToolCall], None] | None = None
) -> Reply:
    """Read a stream to its end. A terminal shows the answer as it comes; a pipe gets it only once it is whole."""
    drawn, screen, log = answer and sys.stdout.isatty(), None, logging.getLogger("segue")
    with contextlib.ExitStack() as stack:
        log.addFilter(_not_a_wait)
        stack.callback(log.removeFilter, _not_a_wait)
        live = stack.enter_context(contextlib.ExitStack())
        if drawn:
            from segue.cli.screen import Screen

            screen = Screen(sys.stdout)
            live.enter_context(screen.live())
        for event in stack.enter_context(stream):
            if screen:
                _draw(event, screen, reasoning)
            elif isinstance(event, Wait):
                terminal.notice(f"Waiting {event.seconds:.1f} s ({event.reason}).")
            else:
                _mention(event)
            if on_call and isinstance(event, ToolCall):
                live.close()  # It would draw over the question, and hide what is typed.
                on_call(event)
                if screen:
                    live.enter_context(screen.live())
        reply = stream.reply
    if answer and not drawn:
        print(reply.text, end="" if reply.text.endswith("\n") else "\n", flush=True)
    if reply.stop in _UNFINISHED:
        terminal.warning(_UNFINISHED[reply.stop])
    elif reply.stop == "other":
        terminal.warning(f"The answer may be unfinished: the provider stopped it with {reply.raw_stop}.")
    elif not (reply.text.strip() or reply.tool_calls):
        terminal.warning("The model's answer is empty.")
    return reply


def tool_line(part: ToolCall | ToolResult) -> str:
    """A tool's call or result, in short."""
    if isinstance(part, ToolCall):
        return terminal.one_line(f"→ {part.name} {part.incomplete or dumps(part.arguments).decode()}", 200)
    return terminal.one_line(f"← {'error: ' * part.is_error}{part.text or '(no text)'}", 200)


def _draw(event: Event, screen: "Screen", reasoning: bool) -> None:
    match event:
        case TextDelta(text):
            screen.write(text)
        case ReasoningDelta(text) if reasoning:
            screen.write(text, "dim italic")
        case ReasoningDelta():
            screen.status("Thinking")
        case Wait(seconds, reason):
            screen.status(f"Waiting ({reason})", seconds)
        case Restart() | ToolCall() | ToolResult():
            screen.end()
            _mention(event)


def _mention(event: Event) -> None:
    if isinstance(event, Restart):
        terminal.warning(f"The answer broke off ({event.reason.rstrip('.')}). Starting again.")
    elif isinstance(event, ToolCall | ToolResult):
        terminal.notice(tool_line(event))


def _not_a_wait(record: logging.LogRecord) -> bool:
    """A stream tells of its waits in events, so their log lines would say it twice."""
    return bool(getattr(record, "segue", {}).get("event") != "wait")
