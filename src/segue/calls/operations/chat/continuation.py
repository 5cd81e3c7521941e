"""Carrying on from where a broken stream stopped. It needs no prefill, which the newest models refuse."""

from segue.core.events import Event, TextDelta
from segue.core.messages import Message, Part, Text

_PROMPT = (
    "Your answer was cut off. Continue it from exactly where it stopped, without repeating or introducing anything."
)
_MIN_REPETITION = 4
"""Fewer characters are as likely to be chance as repetition, unless they are a whole word."""


class Continuation:
    """Asks for the rest of a broken answer, and trims what the second answer repeats of the end of the first."""

    def __init__(self, first_text: str) -> None:
        self._first_text = first_text
        self._held_back = ""
        self._repeated: int | None = None
        """How many characters the second answer repeats, once that is known."""

    def list_messages(self) -> list[Message]:
        """List the messages to add to the request."""
        return [Message.of("assistant", self._first_text), Message.of("user", _PROMPT)]

    def trim_repetition(self, events: list[Event], is_last: bool) -> list[Event]:
        """Return the events to pass on. Text is held back for as long as it could be a repetition."""
        if self._repeated is not None:
            return events
        self._held_back += "".join([event.text for event in events if type(event) is TextDelta])
        other_events: list[Event] = [event for event in events if type(event) is not TextDelta]
        if self._held_back in self._first_text and not is_last:
            return other_events
        self._repeated = self._measure_repetition()
        new_text = self._held_back[self._repeated :]
        return [TextDelta(new_text), *other_events] if new_text else other_events

    def join_parts(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """Return the second answer's parts, with the text of both answers as one."""
        second_text = "".join(part.text for part in parts if type(part) is Text)
        text = Text(self._first_text + second_text[self._repeated or 0 :])
        first_text_at = next((position for position, part in enumerate(parts) if type(part) is Text), len(parts))
        later_parts = [part for part in parts[first_text_at:] if type(part) is not Text]
        return (*parts[:first_text_at], text, *later_parts)

    def _measure_repetition(self) -> int:
        longest = min(len(self._held_back), len(self._first_text))
        return next((length for length in range(longest, 1, -1) if self._is_repetition(self._held_back[:length])), 0)

    def _is_repetition(self, start: str) -> bool:
        if not self._first_text.endswith(start):
            return False
        character_before = self._first_text[-len(start) - 1 : -len(start)]
        is_inside_word = character_before.isascii() and character_before.isalpha()
        return len(start) >= _MIN_REPETITION or (start.strip().isalpha() and not is_inside_word)
