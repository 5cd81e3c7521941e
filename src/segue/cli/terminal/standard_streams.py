"""Sets up the standard streams, and prints notices, warnings and errors on stderr."""

import io
import os
import sys

from segue.cli.terminal.text import sanitize, wrap

_STDERR_DESCRIPTOR = 2

# ANSI escape sequences.
_DIM = "\x1b[2m"
_YELLOW = "\x1b[33m"
_RED = "\x1b[31m"
_RESET = "\x1b[0m"


def prepare_standard_streams() -> None:
    """Make sure that stdin, stdout and stderr are open and use UTF-8."""
    _prepare_stream("stdin", "r", "utf-8-sig")  # This encoding drops a byte order mark.
    _prepare_stream("stdout", "w", "utf-8")
    _prepare_stream("stderr", "w", "utf-8")


def _prepare_stream(name: str, mode: str, encoding: str) -> None:
    # Python sets a stream to None if it was closed when the process started.
    if getattr(sys, name) is None:
        setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    stream = getattr(sys, name)
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding=encoding, errors="replace", newline=None)


def print_notice(text: str) -> None:
    """Print a remark that is not part of the command's result."""
    _print_to_stderr(text, _DIM)


def print_warning(text: str) -> None:
    """Print a remark that the user should not miss."""
    _print_to_stderr(text, _YELLOW)


def print_error(text: str) -> None:
    """Print what went wrong, after the word `Error`."""
    _print_to_stderr(f"Error: {text}", _RED)


def _print_to_stderr(text: str, colour: str) -> None:
    """Print sanitized text. On a terminal it is also wrapped and coloured."""
    text = sanitize(text)
    # While a reply is drawn, Rich replaces `sys.stderr`. So the descriptor is asked, and not that object.
    if os.isatty(_STDERR_DESCRIPTOR):
        text = "\n".join(wrap(line) for line in text.split("\n"))
        if _is_colour_wanted():
            text = "\n".join(f"{colour}{line}{_RESET}" for line in text.split("\n"))
    print(text, file=sys.stderr, flush=True)


def _is_colour_wanted() -> bool:
    return not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
