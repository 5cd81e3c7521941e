"""A stretch of a history while it is repaired, with what the repairs must know of all that came before it."""

import hashlib
from typing import Any

from msgspec import Struct

from segue.core.messages import Message
from segue.core.replies import Change


class LateResult(Exception):
    """A tool result belongs to a call in an earlier stretch, so the history cannot be cut between them."""


class RepairState(Struct):
    messages: list[Message]
    before: list[Message]
    """The earlier stretches, repaired."""
    instructions: list[str]
    """Texts that are yet to be added to the system prompt."""
    prefix: Any
    """The running hash of the tools and the messages, where the model binds its thinking to them."""
    used: set[str] = set()
    """The ids of all calls."""
    unanswered: frozenset[str] = frozenset()
    changes: dict[tuple[str, str], int] = {}
    tokens: int = 0
    last: bool = False
    """The history ends with it."""

    @classmethod
    def first(cls, instructions: list[str], tools: bytes | None) -> "RepairState":
        return cls([], [], instructions, None if tools is None else hashlib.sha256(tools))

    def followed_by(self, messages: list[Message]) -> "RepairState":
        """The next stretch. This one stays as it is, so that another continuation can follow it too."""
        prefix, before = self.prefix and self.prefix.copy(), self.before + self.messages
        instructions = [] if before else self.instructions
        return RepairState(
            messages, before, instructions, prefix, self.used.copy(), self.unanswered, self.changes.copy(), self.tokens
        )

    def note(self, kind: str, detail: str, count: int = 1) -> None:
        self.changes[kind, detail] = self.changes.get((kind, detail), 0) + count

    def noted(self) -> list[Change]:
        return [Change(kind, detail, count) for (kind, detail), count in self.changes.items()]
