"""Text for a person to read. Answers, stored text and providers' errors are untrusted, so all of it passes `plain`."""

import io
import os
import re
import shutil
import sys
import textwrap

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""What a terminal would obey, the marks that reorder text, and what UTF-8 cannot hold."""


def plain(text: str) -> str:
    """`text` with a visible stand-in for each control character, apart from tabs and line ends."""
    return _CONTROL.sub("\ufffd", text.replace("\r", ""))


def one_line(text: str, width: int) -> str:
    """The start of `text`, on one line."""
    line = " ".join(plain(text[: width * 10]).split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def prepare() -> None:
    """Make the standard streams safe to use: open, and in UTF-8."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8-sig" if mode == "r" else "utf-8", errors="replace", newline=None)


def notice(text: str) -> None:
    """Say something on stderr, beside the output."""
    _say(text, "2")


def warning(text: str) -> None:
    """A notice that should not be missed."""
    _say(text, "33")


def failure(text: str) -> None:
    """Say what went wrong."""
    _say(f"Error: {text}", "31")


def _say(text: str, colour: str) -> None:
    lines = plain(text).split("\n")
    if os.isatty(2):
        lines = [wrapped(line) for line in lines]
        if not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
            lines = [f"\x1b[{colour}m{part}\x1b[0m" for line in lines for part in line.split("\n")]
    print("\n".join(lines), file=sys.stderr, flush=True)


def wrapped(line: str, indent: int | None = None) -> str:
    """A line folded between words to the terminal's width. Names and paths stay whole."""
    hanging = " " * (len(line) - len(line.lstrip()) if indent is None else indent)
    width = shutil.get_terminal_size().columns
    return textwrap.fill(line, width, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False)


def dollars(cost: float | None) -> str:
    """A cost. One that is unknown is never shown as zero."""
    if cost is None:
        return "cost unknown"
    return "<$0.000001" if 0 < cost < 1e-6 else re.sub(r"(\.\d\d+?)0*$", r"\1", f"${cost:.{6 if cost < 0.01 else 4}f}")


def counted(number: int, noun: str) -> str:
    """As in `1 message` and `2 messages`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def seconds(value: float | None) -> str:
    """A duration."""
    return "-" if value is None else f"{value * 1000:.0f}ms" if value < 1 else f"{value:.1f}s"
