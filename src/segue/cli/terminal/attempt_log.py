"""Formats the record of an attempt as an entry of `segue logs`."""

import time

from segue.cli.terminal.quantities import format_cost, format_duration, format_usage
from segue.cli.terminal.text import sanitize, shorten
from segue.core.records import Attempt

_NOTE_WIDTH = 200


def format_attempt(attempt: Attempt) -> str:
    """Describe an attempt in one line. Its error and its changes follow on indented lines."""
    notes = [attempt.error] if attempt.error else []
    notes += [str(change) for change in attempt.changes]
    note_lines = [f"    {shorten(note, _NOTE_WIDTH)}" for note in notes]
    return sanitize("\n".join([_format_summary(attempt), *note_lines]))


def _format_summary(attempt: Attempt) -> str:
    outcome: str = attempt.outcome
    if attempt.number > 1:
        outcome += f" (attempt {attempt.number})"
    latency = format_duration(attempt.latency)
    if attempt.first_output is not None:
        latency += f" (first output {format_duration(attempt.first_output)})"
    labels = {"session": attempt.session, "user": attempt.user, "project": attempt.project, "key": attempt.key}
    cells = [
        time.strftime("%m-%d %H:%M:%S", time.localtime(attempt.time)),
        outcome,
        attempt.purpose,
        attempt.model,
        latency,
        format_usage(attempt.usage),
        format_cost(attempt.cost),
        *(f"{name}={value}" for name, value in labels.items() if value),
    ]
    # A label is any text that a caller gave, so it may hold line breaks.
    return " ".join("  ".join(cells).splitlines())
