"""Running totals of a history's size, so that a turn measures only what is new."""

from collections.abc import Sequence

from segue.catalog.facts import Model
from segue.core.messages import Message
from segue.handoff.repairs.parts import estimate_repaired
from segue.handoff.window.shrink import mask_results


class Sizes:
    """One history as one model would see it, in estimated tokens."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.masked: list[Message] = []
        """The history with its tool results masked."""
        self._totals = [(0, 0, 0)]
        """Before each message: the tokens, the tokens with results masked, and how many results that masks."""

    def follow(self, history: Sequence[Message]) -> None:
        """Take in what has been added to the history."""
        for message in history[len(self.masked) :]:
            short, (whole, least, count) = mask_results(message), self._totals[-1]
            own = estimate_repaired(message, self.model)
            less = own if short is message else estimate_repaired(short, self.model)
            self._totals.append((whole + own, least + less, count + (short is not message)))
            self.masked.append(short)

    def truncate(self, length: int) -> None:
        del self.masked[length:], self._totals[length + 1 :]

    def of(self, span: range, mask: bool = False) -> int:
        """The tokens of the messages in a span."""
        return self._totals[span.stop][mask] - self._totals[span.start][mask] if span else 0

    def masks(self, span: range) -> int:
        """How many results in a span would be masked."""
        return self._totals[span.stop][2] - self._totals[span.start][2] if span else 0
