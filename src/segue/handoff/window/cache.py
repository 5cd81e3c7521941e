"""The one cache that a session owns: what has been worked out about its history."""

import threading
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from segue.catalog.facts import Model
from segue.core.messages import Message
from segue.handoff.recall.index import PassageIndex
from segue.handoff.recall.quotes import QuoteCache
from segue.handoff.window.sizes import MessageSizes

Counter = Callable[[str], int]
"""Counts the tokens of a text exactly."""


class PassageVectors(Struct):
    """The embeddings of an index's first passages, for a search by meaning."""

    model: str = ""
    """The model that made them."""
    blocks: list[Any] = []
    """NumPy arrays, with a row of length 1 for each passage."""


class ExactCounts(Struct, frozen=True):
    """The tokens of each text in the last view that was counted."""

    counter: Counter | None = None
    tokens_by_text: dict[str, int] = {}


class HistoryCache:
    """The sizes, the search index, the embeddings and the exact counts of a history, so that a turn adds only its own.

    It grows with the history and lives as long as the client keeps that history in memory. A call outside a session
    gets an empty one. Long work on it runs in a thread, which may outlive a cancelled turn. So hold `lock`, and call
    `follow`, before each use.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.sizes: MessageSizes | None = None
        """The sizes for the model that was fitted for last."""
        self.index = PassageIndex()
        self.quotes = QuoteCache()
        self.vectors = PassageVectors()
        self.exact_counts = ExactCounts()
        """These hold for any history, and are replaced as a whole, so they need no lock."""
        self._messages: list[Message] = []
        """The history that the other parts describe."""

    def follow(self, history: list[Message]) -> None:
        """Forget what concerns messages that the history no longer has, such as those of a turn that failed."""
        shared = min(len(history), len(self._messages))
        while shared and history[shared - 1] is not self._messages[shared - 1]:
            shared -= 1
        self._replace_from(shared, history)
        # A failed turn may be sent again with another beginning and the same last message. To compare the lists takes
        # microseconds, because a list does not look into items that are the same object.
        if self._messages != history:
            first_change = next(position for position in range(shared) if history[position] != self._messages[position])
            self._replace_from(first_change, history)

    def _replace_from(self, position: int, history: list[Message]) -> None:
        self._messages[position:] = history[position:]
        if self.sizes:
            self.sizes.truncate(position)
        if self.index.message_count > position:
            # Quotes and vectors name passages by their number in the index, so they go with it.
            self.index = PassageIndex()
            self.quotes = QuoteCache()
            self.vectors = PassageVectors()

    def select_sizes(self, model: Model) -> MessageSizes:
        """Get the sizes for a model, which are empty unless it is the model that was fitted for last."""
        if self.sizes is None or self.sizes.model is not model:
            self.sizes = MessageSizes(model)
        return self.sizes
