"""The one cache that a session owns: what has been worked out about its history."""

import threading
from collections.abc import Sequence

from segue.core.messages import Message
from segue.handoff.recall.index import Index


class HistoryCache:
    """The sizes of a history's messages and its search index, so that a turn pays only for what is new.

    It grows with the history and lives as long as the client keeps that history in memory. A call outside a session
    gets an empty one. Long work on it runs in a thread, which may outlive a cancelled turn, so hold `lock` to use it.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.index = Index()
        self.exact_counts: dict[object, dict[str, int]] = {}
        """For the exact counter that was used last, the tokens of each text in the last view."""
        self._history: Sequence[Message] = ()

    def follow(self, history: Sequence[Message]) -> None:
        """Forget what concerns messages that the history no longer has, such as those of a turn that failed."""
        shared = min(len(history), len(self._history))
        while shared and history[shared - 1] is not self._history[shared - 1]:
            shared -= 1
        self.index.truncate(shared)
        self._history = history
