"""Creates the Rich console on which replies and progress bars are drawn."""

from typing import TextIO

from rich.console import Console


def create_console(file: TextIO) -> Console:
    """Create a console that prints text as it is, and reads no markup or emoji codes in it."""
    return Console(file=file, force_terminal=file.isatty(), markup=False, emoji=False, highlight=False)
