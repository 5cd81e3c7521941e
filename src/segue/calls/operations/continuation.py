"""Carrying on from where a broken stream stopped. It needs no prefill, which the newest models refuse."""

from segue.core.events import Event, TextDelta
from segue.core.messages import Message, Part, Text

_ASK = "Your answer was cut off. Continue it from exactly where it stopped, without repeating or introducing anything."


class Continuation:
    """Trims from a second answer what it repeats of the end of the first."""

    def __init__(self, said: str) -> None:
        self.said = said
        self._held: str | None = ""
        self._skip = 0

    def messages(self) -> list[Message]:
        """What to add to the request."""
        return [Message.of("assistant", self.said), Message.of("user", _ASK)]

    def trimmed(self, events: list[Event], last: bool) -> list[Event]:
        """The events to pass on. Text is held back for as long as it could be a repetition."""
        if self._held is None:
            return events
        self._held += "".join([event.text for event in events if type(event) is TextDelta])
        others: list[Event] = [event for event in events if type(event) is not TextDelta]
        if self._held in self.said and not last:
            return others
        held, self._held = self._held, None
        self._skip = next((n for n in range(min(len(held), len(self.said)), 1, -1) if self._repeats(held[:n])), 0)
        return [TextDelta(held[self._skip :]), *others] if held[self._skip :] else others

    def _repeats(self, start: str) -> bool:
        # A few characters are as likely to be chance as repetition, unless they are a whole word.
        before = self.said[-len(start) - 1 : -len(start)]
        word = start.strip().isalpha() and not (before.isascii() and before.isalpha())
        return self.said.endswith(start) and (len(start) >= 4 or word)

    def joined(self, parts: tuple[Part, ...]) -> tuple[Part, ...]:
        """The second answer's parts, with the text of both as one."""
        text = self.said + "".join(part.text for part in parts if type(part) is Text)[self._skip :]
        at = next((n for n, part in enumerate(parts) if type(part) is Text), len(parts))
        return (*parts[:at], Text(text), *(part for part in parts[at:] if type(part) is not Text))
