"""What every step of fitting works from."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct

from segue.catalog.facts import Model
from segue.core.messages import Message
from segue.handoff.recall.index import PassageIndex
from segue.handoff.recall.quotes import QuoteCache
from segue.handoff.window.layout import Summary
from segue.handoff.window.sizes import MessageSizes

TAG_TOKENS = 30
"""What the tag and the introduction around a note or a quotation take."""


class FitTask(Struct, frozen=True, kw_only=True):
    """One history and the room that one model has for it. All sizes are in estimated tokens."""

    history: list[Message]
    question: int
    """The position of the newest user message, or -1 if there is none."""
    model: Model

    overhead: int
    """What the system prompt, the tools, the schema and the memories take."""
    room: int
    """What the limit leaves for the history."""
    max_room: int
    """What the model's whole window leaves. Messages that must stay in view may take this much."""
    is_small_window: bool
    """Whether recall is worth more than the provider's prompt cache, so that each question gets a new layout."""

    recalls: bool
    """Whether passages that are out of view are quoted beside a question."""
    only_cuts: bool
    """Whether old turns are simply left out, with no masking and no note."""

    summary: Summary
    memories: Mapping[int, str]
    """The memories to show, by the position of their message."""
    semantic_scores: Mapping[int, float]
    """Scores for passages, from a search by meaning."""

    sizes: MessageSizes
    index: PassageIndex
    quotes: QuoteCache

    @property
    def history_tokens(self) -> int:
        """The size of the whole history."""
        return self.sizes.measure(range(len(self.history)))

    def walk_groups_back(self, end: int) -> Iterator[range]:
        """Yield the groups of messages before `end`, the newest first.

        A group is one message with the tool results that follow it. A cut never falls inside a group, because
        providers refuse a result without its call.
        """
        for position in reversed(range(end)):
            if self.history[position].role != "tool" or position == 0:
                yield range(position, end)
                end = position


def take_share(tokens: int, share: float) -> int:
    """Compute a share of some tokens, rounded down."""
    return math.floor(tokens * share)
