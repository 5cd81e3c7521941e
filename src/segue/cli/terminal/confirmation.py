"""Asks the user a yes-or-no question."""

import sys

from segue.cli.terminal.text import sanitize


def confirm(question: str) -> bool:
    """Ask on stderr, and read the answer from stdin, which must be a terminal. Only `y` or `yes` is a yes."""
    if sys.platform != "win32":
        import termios

        # What the user typed before the question appeared is no answer to it.
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
    print(sanitize(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline().strip().lower()
    return answer in ("y", "yes")
