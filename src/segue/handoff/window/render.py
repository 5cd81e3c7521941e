"""Turning a layout into the messages that it shows."""

from collections.abc import Mapping

from msgspec import Struct

from segue.core import tokens
from segue.core.messages import Message, Text, leading_system_messages
from segue.core.records import Change
from segue.handoff.window.layout import Layout
from segue.handoff.window.shrink import clip_message
from segue.handoff.window.task import FitTask


class FittedHistory(Struct, kw_only=True):
    """A history that is within a model's limit."""

    messages: list[Message]
    layout: Layout
    tokens: int
    """The estimated size, with the system prompt and the tools."""
    changes: list[Change] = []
    compacted: bool = False
    """Whether the history was shortened anew, so that the view does not begin like the last one."""
    left_out: int = 0
    """How many messages are not in view."""
    recalled_tokens: int = 0
    """The size of the quoted passages."""


def render_layout(task: FitTask, layout: Layout) -> FittedHistory:
    """Make the messages that a layout shows.

    The same layout always gives the same messages, which is what keeps the provider's prompt cache in use.
    """
    return _Renderer(task, layout).render()


class _Renderer:
    """Builds one view: first the messages that are kept from before the cut, and then all those after it."""

    def __init__(self, task: FitTask, layout: Layout) -> None:
        self._task = task
        self._layout = layout
        self._never_shortened = {*layout.always_shown, layout.kept_question}
        kept_positions = sorted(position for position in self._never_shortened if 0 <= position < layout.cut)
        self._places_before_cut = {position: place for place, position in enumerate(kept_positions)}
        self._left_out = layout.cut - len(kept_positions)
        self._masked_span = range(layout.cut, max(layout.mask_end, layout.cut))

        self._messages = [task.history[position] for position in kept_positions]
        self._messages += task.history[layout.cut :]
        self._tokens = task.overhead + sum(map(task.sizes.measure_message, kept_positions))
        self._tokens += task.sizes.measure(range(layout.cut, len(task.history)))

    def render(self) -> FittedHistory:
        masked_count = self._mask_results()
        clipped_count = self._clip_messages()
        recalled_tokens = self._attach_quotes()
        self._put_in_front(self._task.memories)  # Their size is part of the overhead.
        self._insert_note()
        return FittedHistory(
            messages=self._messages,
            layout=self._layout,
            tokens=self._tokens,
            changes=self._list_changes(masked_count, clipped_count),
            left_out=self._left_out,
            recalled_tokens=recalled_tokens,
        )

    def _find_place(self, position: int) -> int | None:
        """Find where the view has the message at a position of the history. Return None if it is left out."""
        if position >= self._layout.cut:
            return position - self._left_out
        return self._places_before_cut.get(position)

    def _mask_results(self) -> int:
        """Mask the old tool results, and return how many there are."""
        sizes = self._task.sizes
        span = self._masked_span
        count = sizes.count_masked(span)
        if count:
            for position in span:
                if position in sizes.masked_messages:
                    self._messages[position - self._left_out] = sizes.masked_messages[position]
            self._tokens += sizes.measure_masked(span) - sizes.measure(span)
        return count

    def _clip_messages(self) -> int:
        """Clip the oversized messages, and return how many there are."""
        count = 0
        for position in range(self._masked_span.stop, self._layout.clip_end):
            if position in self._never_shortened:
                continue
            if clipped := clip_message(self._task.history[position], self._layout.clip_tokens):
                self._messages[position - self._left_out] = clipped
                self._tokens += tokens.estimate_message(clipped) - self._task.sizes.measure_message(position)
                count += 1
        return count

    def _attach_quotes(self) -> int:
        """Put the recalled passages in front of their questions, and return their size."""
        task = self._task
        recalled = self._layout.recalled
        if any(recalled.values()):  # The layout may come from the store, while the index is still empty.
            task.index.extend(task.history, self._layout.unchanged_from)
        quotes = task.quotes.write_quotes(task.history, task.index, recalled)
        self._put_in_front(quotes)
        size = sum(map(tokens.estimate_text, quotes.values()))
        self._tokens += size
        return size

    def _put_in_front(self, texts_by_position: Mapping[int, str]) -> None:
        """Make each text the first part of its message, if that is in view."""
        for position, text in texts_by_position.items():
            place = self._find_place(position)
            if place is not None:
                message = self._messages[place]
                self._messages[place] = message.with_parts((Text(text), *message.parts))

    def _insert_note(self) -> None:
        if self._layout.note:
            note = Message.of("user", self._layout.note)
            self._messages.insert(len(leading_system_messages(self._messages)), note)
            self._tokens += tokens.estimate_message(note)

    def _list_changes(self, masked_count: int, clipped_count: int) -> list[Change]:
        layout = self._layout
        question = self._task.question
        changes = []
        if self._left_out:
            replacement = f" for {layout.note_source}" if layout.note else ""
            changes.append(Change("fit", f"left out {self._left_out} older messages{replacement}"))
        if masked_count:
            changes.append(Change("mask", f"masked {masked_count} old tool results"))
        if clipped_count:
            changes.append(Change("clip", f"clipped {clipped_count} oversized messages"))
        if passages := layout.recalled.get(question):
            changes.append(Change("recall", f"recalled {len(passages)} earlier passages"))
        # The memories are a list, with a dash in front of each.
        if memory_count := self._task.memories.get(question, "").count("\n- "):
            changes.append(Change("memory", f"recalled {memory_count} memories"))
        return changes
