"""A history while it is repaired."""

from msgspec import Struct

from segue.core.messages import Message
from segue.core.passthrough import Original
from segue.core.replies import Change


class RepairState(Struct):
    """The messages as the repairs so far have left them, and what those have changed."""

    messages: list[Message]
    instructions: list[str]
    """Texts that are yet to be added to the system prompt."""
    originals: dict[int, Original]
    """As `View.originals`."""
    tools_digest: bytes | None
    changes: dict[tuple[str, str], int] = {}

    def note(self, kind: str, detail: str, count: int = 1) -> None:
        self.changes[kind, detail] = self.changes.get((kind, detail), 0) + count

    def noted(self) -> list[Change]:
        return [Change(kind, detail, count) for (kind, detail), count in self.changes.items()]
