"""The progress bar of a batch."""

import sys

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from segue.cli.terminal.console import create_console


def create_progress_bar(*, visible: bool) -> Progress:
    """Create a bar on stderr with a count, the time that is left, and the task's description in red."""
    return Progress(
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        TextColumn("{task.description}", "red"),
        console=create_console(sys.stderr),
        disable=not visible,
        redirect_stdout=False,
    )
