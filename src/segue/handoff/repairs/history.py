"""The repairs of messages, in order.

Each depends only on what comes before it. So a growing conversation keeps its prefix, and a turn repairs only its new
messages: the state of the repairs is left as a bookmark on the last assistant turn, where the next view takes it up.
"""

import contextlib
import weakref
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from segue.catalog.facts import Model
from segue.core import tokens
from segue.core.messages import Media, Message, Text, ToolResult
from segue.core.views import View
from segue.handoff.repairs.emulation import write_calls_as_text
from segue.handoff.repairs.parts import repair_messages, stays_assistant
from segue.handoff.repairs.roles import add_instructions, order_roles
from segue.handoff.repairs.state import LateResult, RepairState
from segue.handoff.repairs.thinking import drop_unbound_thinking, tools_digest
from segue.handoff.repairs.tool_calls import pair_calls

REPAIRS: tuple[Callable[[RepairState, Model], None], ...] = (
    repair_messages,
    pair_calls,
    write_calls_as_text,
    add_instructions,
    order_roles,
    drop_unbound_thinking,
)


_GENERATION = 32 << 20
"""Bytes of conversations that are bookmarked anew before those that have since stood still lose their bookmarks."""


class _Bookmark(Struct):
    """`stretch` is what the repairs made of `given`, the messages before the one that holds this."""

    model: Model
    head: object
    given: list[Message]
    sources: object
    stretch: RepairState
    encoded: dict[object, Any]


class _Slot:
    """Where a message holds its bookmark.

    A short message that outlives its conversation, as in a memo, would keep all of it alive, so old slots are emptied.
    """

    _new: "weakref.WeakSet[_Slot]" = weakref.WeakSet()
    _old: "weakref.WeakSet[_Slot]" = weakref.WeakSet()
    _size = 0

    def __init__(self, bookmark: _Bookmark, added: int) -> None:
        self.bookmark: _Bookmark | None = bookmark
        if _Slot._size > _GENERATION:
            stale, _Slot._old, _Slot._new, _Slot._size = _Slot._old, _Slot._new, weakref.WeakSet(), 0
            for slot in stale:
                slot.bookmark = None
        _Slot._size += added
        _Slot._new.add(self)


def repair_history(view: View, model: Model) -> None:
    """Repair the messages, and measure them."""
    history, system, digest = view.messages, view.options.get("system"), tools_digest(view, model)
    head = (system, view.instructions, digest)

    def sources(count: int) -> object:
        """Equal messages may differ in how a gateway's caller wrote them."""
        return "passed" in view.options and [message.source for message in history[:count]]

    def repaired(after: RepairState | None, messages: list[Message], last: bool = False) -> RepairState:
        if after is None:
            stretch = RepairState.first(view.instructions, digest)
            stretch.messages = [Message.of("system", system), *messages] if system else messages
        else:
            stretch = after.followed_by(messages)
        stretch.last = last
        for repair in REPAIRS:
            repair(stretch, model)
        stretch.tokens += sum(map(tokens.estimate_message, stretch.messages))
        return stretch

    last = None
    if cut := _last_turn(history, model):
        at, found = _take_bookmark(history, cut)
        valid = (
            found
            and found.model is model
            and (found.head, found.given, found.sources) == (head, history[:at], sources(at))
        )
        with contextlib.suppress(LateResult):
            had = found.stretch.tokens if found and valid else 0
            if not (found and valid):
                found = _Bookmark(model, head, history[:cut], sources(cut), repaired(None, history[:cut]), {})
            elif at < cut:
                stretch = repaired(found.stretch, history[at:cut])
                found = _Bookmark(model, head, history[:cut], sources(cut), stretch, found.encoded.copy())
            last = repaired(found.stretch, history[cut:], last=True)
            added = 4 * (found.stretch.tokens - had) + _media_bytes(history[at if valid else 0 : cut])
            history[cut].__dict__["bookmark"] = _Slot(found, added)
            if last.before and last.before[-1].role != "assistant" == last.messages[0].role:
                view.settled, view.encoded = len(last.before), found.encoded
    last = last or repaired(None, history, last=True)
    view.messages, view.tokens = last.before + last.messages, last.tokens + tokens.estimate_tools(view.tools)
    view.changes = last.noted() + view.changes
    view.prefix = last.prefix.hexdigest()[:16] if last.prefix else ""


def _last_turn(history: list[Message], model: Model) -> int:
    """Where the last assistant turn begins, or 0. No repair joins such a message to the one before."""
    for at in range(len(history) - 1, 1, -1):
        if history[at].role == "assistant" != history[at - 1].role and stays_assistant(history[at], model):
            return at
    return 0


def _take_bookmark(history: list[Message], end: int) -> tuple[int, _Bookmark | None]:
    """The nearest bookmark, and its place. It is removed, or a conversation would hold one copy for each turn."""
    for at in range(end, 1, -1):
        if history[at].role == "assistant" and (slot := history[at].__dict__.pop("bookmark", None)):
            return at, slot.bookmark
    return 0, None


def _media_bytes(messages: list[Message]) -> int:
    parts = [part for message in messages for part in message.parts if type(part) is not Text]
    parts += [
        inner for part in parts if type(part) is ToolResult and type(part.content) is tuple for inner in part.content
    ]
    return sum([len(part.data) for part in parts if isinstance(part, Media)])
