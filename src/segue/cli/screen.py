"""A reply on a terminal, while it streams."""

import contextlib
import math
import os
import sys
import threading
import time
from collections.abc import Iterator
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from segue.cli.markdown import Blocks, draw
from segue.cli.terminal import plain


def console_on(file: TextIO) -> Console:
    """A console that takes no markup from the text that it prints."""
    return Console(file=file, force_terminal=file.isatty(), markup=False, emoji=False, highlight=False)


class Screen:
    """Finished blocks scroll away. Below them is a live area, always less tall than the terminal, which is redrawn."""

    def __init__(self, file: TextIO) -> None:
        self._console = console_on(file)
        self._lock = threading.Lock()  # Rich redraws from a thread of its own.
        self._blocks, self._style, self._gap = Blocks(), "", False
        self._spinner = Spinner("dots", style="dim")
        self._status, self._until = "", 0.0

    @contextlib.contextmanager
    def live(self) -> Iterator[None]:
        """Keep the live area drawn. What has arrived stays on the screen, however the stream ends."""
        area = Live(
            console=self._console,
            get_renderable=self._area,
            refresh_per_second=12,
            transient=True,
            redirect_stderr=sys.stderr.isatty(),
        )
        try:
            with _no_echo(), area:
                yield
        finally:
            self.end()

    def write(self, text: str, style: str = "") -> None:
        """Show more Markdown. A change of style begins a new block."""
        if style != self._style:
            self.end()
        with self._lock:
            self._style, self._status, self._until = style, "", 0
            finished = self._blocks.feed(text)
        for block in finished:
            self._print(block)

    def end(self) -> None:
        """Finish the open block."""
        with self._lock:
            rest, self._blocks = self._blocks.rest(), Blocks()
        self._print(rest)

    def status(self, text: str, seconds: float = 0) -> None:
        """Say beside the spinner what is going on, with a countdown if it takes a known time."""
        self._status, self._until = plain(text), seconds and time.monotonic() + seconds

    def _print(self, source: str) -> None:
        if lines := draw(self._console, source, self._style):
            gap, self._gap = [Text()] * self._gap, True
            self._console.print(Group(*gap, *lines))

    def _area(self) -> Group:
        columns, rows = self._console.size
        with self._lock:
            source, style = self._blocks.tail(rows, columns), self._style
        lines = [Text()] * self._gap + draw(self._console, source, style)
        left = math.ceil(self._until - time.monotonic())
        status = self._status if not self._until else f"{self._status}: {left} s" if left > 0 else ""
        self._spinner.text = Text(status, "dim")
        return Group(*lines[-max(rows - 3, 1) :], self._spinner)


@contextlib.contextmanager
def _no_echo() -> Iterator[None]:
    """An echoed Enter would move the cursor, and leave a stale line of the live area behind."""
    with contextlib.ExitStack() as undo:
        if sys.platform != "win32" and sys.stdin.isatty():
            import termios

            with contextlib.suppress(OSError):
                if os.tcgetpgrp(0) == os.getpgrp():  # A background job that sets the terminal is stopped.
                    mode = termios.tcgetattr(0)
                    undo.callback(termios.tcsetattr, 0, termios.TCSANOW, mode)
                    termios.tcsetattr(0, termios.TCSANOW, [*mode[:3], mode[3] & ~termios.ECHO, *mode[4:]])
        yield
