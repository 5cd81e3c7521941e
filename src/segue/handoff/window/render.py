"""The messages that a layout shows."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from segue.core import tokens
from segue.core.messages import Message, Text, leading_system_messages
from segue.core.replies import Change
from segue.handoff.recall.index import Index
from segue.handoff.window.layout import Layout
from segue.handoff.window.shrink import clip_message
from segue.handoff.window.sizes import Sizes


class FittedHistory(Struct):
    """A history within a limit."""

    messages: list[Message]
    layout: Layout
    tokens: int
    """Estimated. `Fit` adds the system prompt and the tools."""
    changes: list[Change] = []
    compacted: bool = False
    """The layout is new."""
    left_out: int = 0
    """Messages that are not in view."""
    recalled: int = 0
    """Tokens of quoted passages."""


def _opened_by(message: Message, text: str) -> Message:
    return message.with_parts((Text(text), *message.parts))


def render(
    history: Sequence[Message], layout: Layout, question: int, sizes: Sizes, index: Index, memories: Mapping[int, str]
) -> FittedHistory:
    """The same layout always gives the same messages, which is what keeps a provider's cache warm."""
    cut, mask = layout.cut, max(layout.mask, layout.cut)
    early = sorted(at for at in {*layout.fixed, layout.request} if 0 <= at < cut)
    messages = [*[history[at] for at in early], *sizes.masked[cut:mask], *history[mask:]]
    total = sum([sizes.of(range(at, at + 1)) for at in early])
    total += sizes.of(range(cut, mask), mask=True) + sizes.of(range(mask, len(history)))
    place, shift, clips = {at: n for n, at in enumerate(early)}, len(early) - cut, 0
    for at in range(mask, layout.clip_end):
        if (
            at != layout.request
            and at not in layout.fixed
            and (less := clip_message(history[at], layout.clip)) is not history[at]
        ):
            messages[at + shift], clips = less, clips + 1
            total += tokens.estimate_message(less) - sizes.of(range(at, at + 1))
    quotes = index.quotes(history, layout)
    recalled = sum(map(tokens.estimate_text, quotes.values()))
    for attached in (quotes, memories):
        for at, text in attached.items():
            if at in place or at >= cut:
                n = place.get(at, at + shift)
                messages[n] = _opened_by(messages[n], text)
    if layout.note:
        messages.insert(len(leading_system_messages(messages)), note := Message.of("user", layout.note))
        total += tokens.estimate_message(note)
    left_out = cut - len(early)
    details = [
        (left_out, "fit", "left out {} older messages" + (f" for {layout.noted}" if layout.note else "")),
        (sizes.masks(range(cut, mask)), "mask", "masked {} old tool results"),
        (clips, "clip", "clipped {} oversized messages"),
        (len(layout.recalled.get(question, ())), "recall", "recalled {} earlier passages"),
        (memories.get(question, "").count("\n- "), "memory", "recalled {} memories"),
    ]
    changes = [Change(kind, detail.format(count)) for count, kind, detail in details if count]
    return FittedHistory(messages, layout, total + recalled, changes, False, left_out, recalled)
