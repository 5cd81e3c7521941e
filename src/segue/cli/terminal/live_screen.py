"""Draws a reply on a terminal while it streams."""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TextIO

from rich.console import Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from segue.cli.terminal.console import create_console
from segue.cli.terminal.markdown import render_markdown
from segue.cli.terminal.markdown_blocks import BlockSplitter
from segue.cli.terminal.text import sanitize

_REDRAWS_PER_SECOND = 12
_RESERVED_ROWS = 3
"""Rows of the terminal that the open block may not use. They keep the live area, with its spinner, on the screen."""

_STDIN_DESCRIPTOR = 0
_LOCAL_FLAGS_INDEX = 3
"""Where the flag for echo is, in the list that `termios.tcgetattr` returns."""


class LiveScreen:
    """Shows streamed Markdown.

    A finished block is printed once, and scrolls away. Below the finished blocks is the live area, which is redrawn.
    It holds the end of the open block and a spinner, and is always less tall than the terminal.
    """

    def __init__(self, file: TextIO) -> None:
        self._console = create_console(file)
        self._lock = threading.Lock()  # Rich redraws from a thread of its own.
        self._splitter = BlockSplitter()
        self._style = ""
        self._has_printed_block = False
        self._spinner = Spinner("dots", style="dim")
        self._status = ""
        self._countdown_end: float | None = None

    @contextlib.contextmanager
    def show_live_area(self) -> Iterator[None]:
        """Keep the live area drawn. The text that has arrived stays on the screen, however the stream ends."""
        live_area = Live(
            console=self._console,
            get_renderable=self._render_live_area,
            refresh_per_second=_REDRAWS_PER_SECOND,
            transient=True,
            redirect_stderr=sys.stderr.isatty(),
        )
        try:
            with _disable_echo(), live_area:
                yield
        finally:
            self.finish_block()

    def write(self, text: str, style: str = "") -> None:
        """Show more Markdown, and clear the status. A change of style begins a new block."""
        if style != self._style:
            self.finish_block()
        with self._lock:
            self._style = style
            self._status = ""
            self._countdown_end = None
            finished_blocks = self._splitter.add_text(text)
        for block in finished_blocks:
            self._print_block(block)

    def finish_block(self) -> None:
        """Print the open block as it is, and begin a new one."""
        with self._lock:
            block = self._splitter.get_open_block()
            self._splitter = BlockSplitter()
        self._print_block(block)

    def set_status(self, text: str, seconds: float = 0) -> None:
        """Say beside the spinner what is going on. If that takes a known number of seconds, count them down."""
        self._status = sanitize(text)
        self._countdown_end = time.monotonic() + seconds if seconds else None

    def _print_block(self, source: str) -> None:
        lines = render_markdown(self._console, source, self._style)
        if lines:
            separator = self._make_separator()
            self._has_printed_block = True
            self._console.print(Group(*separator, *lines))

    def _make_separator(self) -> list[Text]:
        """Make the empty line that goes before each block but the first."""
        return [Text()] if self._has_printed_block else []

    def _render_live_area(self) -> Group:
        """Render the end of the open block, and the spinner. Rich calls this from its own thread."""
        columns, rows = self._console.size
        with self._lock:
            source = self._splitter.get_visible_end(rows, columns)
            style = self._style
        lines = self._make_separator() + render_markdown(self._console, source, style)
        max_lines = max(rows - _RESERVED_ROWS, 1)
        self._spinner.text = Text(self._format_status(), "dim")
        return Group(*lines[-max_lines:], self._spinner)

    def _format_status(self) -> str:
        """Return the status with the seconds that are left. When a countdown has ended, the status is empty."""
        countdown_end = self._countdown_end  # The other thread may clear it at any moment.
        if countdown_end is None:
            return self._status
        seconds_left = math.ceil(countdown_end - time.monotonic())
        return f"{self._status}: {seconds_left} s" if seconds_left > 0 else ""


@contextlib.contextmanager
def _disable_echo() -> Iterator[None]:
    """Hide what the user types. An echoed Enter would move the cursor, and leave a stale line of the live area."""
    with contextlib.ExitStack() as restore:
        if sys.platform != "win32" and sys.stdin.isatty():
            import termios

            with contextlib.suppress(OSError):
                # The system stops a background job that changes the terminal's settings.
                is_in_foreground = os.tcgetpgrp(_STDIN_DESCRIPTOR) == os.getpgrp()
                if is_in_foreground:
                    settings = termios.tcgetattr(_STDIN_DESCRIPTOR)
                    restore.callback(termios.tcsetattr, _STDIN_DESCRIPTOR, termios.TCSANOW, settings)
                    without_echo = settings.copy()
                    without_echo[_LOCAL_FLAGS_INDEX] &= ~termios.ECHO
                    termios.tcsetattr(_STDIN_DESCRIPTOR, termios.TCSANOW, without_echo)
        yield
