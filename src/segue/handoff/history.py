"""The repairs of messages, in order.

Each depends only on what comes before it. So a growing conversation keeps its prefix, and a turn repairs only its new
messages: the state of the repairs is left as a bookmark on the last assistant turn, where the next view takes it up.
"""

import contextlib
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from segue.catalog.facts import Model
from segue.core import tokens
from segue.core.messages import Message
from segue.core.views import View
from segue.handoff.binding import drop_unbound_thinking, tools_digest
from segue.handoff.calls import pair_calls
from segue.handoff.emulation import write_calls_as_text
from segue.handoff.parts import repair_messages, stays_assistant
from segue.handoff.roles import add_instructions, order_roles
from segue.handoff.stretch import LateResult, Stretch

REPAIRS: tuple[Callable[[Stretch, Model], None], ...] = (
    repair_messages,
    pair_calls,
    write_calls_as_text,
    add_instructions,
    order_roles,
    drop_unbound_thinking,
)


class _Bookmark(Struct):
    """`stretch` is what the repairs made of `given`, the messages before the one that holds this."""

    model: Model
    head: object
    given: list[Message]
    sources: object
    stretch: Stretch
    encoded: dict[object, Any]


def repair_history(view: View, model: Model) -> None:
    """Repair the messages, and measure them."""
    history, system, digest = view.messages, view.options.get("system"), tools_digest(view, model)
    head = (system, view.instructions, digest)

    def sources(count: int) -> object:
        """Equal messages may differ in how a gateway's caller wrote them."""
        return "passed" in view.options and [message.source for message in history[:count]]

    def repaired(after: Stretch | None, messages: list[Message], last: bool = False) -> Stretch:
        if after is None:
            stretch = Stretch.first(view.instructions, digest)
            stretch.messages = [Message.of("system", system), *messages] if system else messages
        else:
            stretch = after.followed_by(messages)
        stretch.last = last
        for repair in REPAIRS:
            repair(stretch, model)
        stretch.tokens += sum(map(tokens.of_message, stretch.messages))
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
            if not (found and valid):
                found = _Bookmark(model, head, history[:cut], sources(cut), repaired(None, history[:cut]), {})
            elif at < cut:
                stretch = repaired(found.stretch, history[at:cut])
                found = _Bookmark(model, head, history[:cut], sources(cut), stretch, found.encoded.copy())
            last = repaired(found.stretch, history[cut:], last=True)
            history[cut].__dict__["bookmark"] = found
            if last.before and last.before[-1].role != "assistant" == last.messages[0].role:
                view.settled, view.encoded = len(last.before), found.encoded
    last = last or repaired(None, history, last=True)
    view.messages, view.tokens = last.before + last.messages, last.tokens + tokens.of_tools(view.tools)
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
        if history[at].role == "assistant" and (found := history[at].__dict__.pop("bookmark", None)):
            return at, found
    return 0, None
