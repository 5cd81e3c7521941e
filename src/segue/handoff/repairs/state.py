"""A history while it is being repaired."""

from msgspec import Struct

from segue.core.messages import Message
from segue.core.records import Change
from segue.core.views import View


class ChangeCounter(Struct):
    """Counts changes, in the order in which each first happened. Unlike `View.note`, it stays quick for thousands."""

    counts: dict[tuple[str, str], int] = {}
    """How many times each change happened, by its kind and its detail."""

    def note(self, kind: str, detail: str, count: int = 1) -> None:
        """Record that a change happened `count` more times."""
        key = (kind, detail)
        self.counts[key] = self.counts.get(key, 0) + count

    def to_list(self) -> list[Change]:
        """List each different change once, with its count."""
        return [Change(kind, detail, count) for (kind, detail), count in self.counts.items()]


class RepairState(Struct):
    """What each repair of the messages works on."""

    messages: list[Message]
    """The messages as the earlier repairs have left them. A repair may change this list, or replace it."""
    view: View
    """The view that is being built, for its tools, options and instructions. Its own messages are not repaired yet."""
    changes: ChangeCounter
