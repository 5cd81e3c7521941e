"""The table of saved chats that `segue sessions` prints."""

import time

from msgspec import Struct

from segue.cli.terminal.text import sanitize

_MAX_ID_WIDTH = 36
"""The length of a UUID. A longer id is printed whole, but does not widen the other lines."""


class SessionRow(Struct, frozen=True, kw_only=True):
    """One session. `--json` prints these fields."""

    id: str
    updated: float
    messages: int
    model: str | None
    user: str | None


def print_session_table(rows: list[SessionRow]) -> None:
    """Print one line for each session. There must be at least one."""
    longest_id = max(len("ID"), *(len(row.id) for row in rows))
    id_width = min(longest_id, _MAX_ID_WIDTH)
    print(f"{'ID':<{id_width}}  {'LAST USED':<16}  MESSAGES  MODEL")
    for row in rows:
        last_used = time.strftime("%Y-%m-%d %H:%M", time.localtime(row.updated))
        line = f"{row.id:<{id_width}}  {last_used}  {row.messages:>8,}  {row.model or '-'}"
        print(sanitize(line).replace("\n", " "))
