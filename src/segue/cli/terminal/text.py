"""Makes text safe to print, and fits it to the terminal."""

import re
import shutil
import textwrap

_UNSAFE_CHARACTERS = re.compile(
    "["
    "\x00-\x08\x0b-\x1f\x7f-\x9f"  # Control characters, which a terminal would obey. Tab and newline are allowed.
    "\u202a-\u202e\u2066-\u2069"  # Marks that change the direction of text.
    "\ud800-\udfff"  # Surrogates, which UTF-8 cannot hold.
    "]"
)
_REPLACEMENT_CHARACTER = "\ufffd"

_LOOKAHEAD_FACTOR = 10
"""`shorten` reads this many times the width. That leaves room for white space, and is fast for a huge text."""


def sanitize(text: str) -> str:
    """Drop carriage returns, and put a visible mark in place of each other unsafe character."""
    return _UNSAFE_CHARACTERS.sub(_REPLACEMENT_CHARACTER, text.replace("\r", ""))


def shorten(text: str, width: int) -> str:
    """Return the start of a text as one safe line of at most `width` characters."""
    start = sanitize(text[: width * _LOOKAHEAD_FACTOR])
    line = " ".join(start.split())
    if len(line) <= width:
        return line
    return f"{line[: width - 1]}…"


def wrap(line: str, indent: int | None = None) -> str:
    """Break a line between words to fit the terminal. Names and paths stay whole.

    The lines after the first are indented by `indent` spaces, or else as far as the first.
    """
    if indent is None:
        indent = len(line) - len(line.lstrip())
    width = shutil.get_terminal_size().columns
    return textwrap.fill(line, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False)
