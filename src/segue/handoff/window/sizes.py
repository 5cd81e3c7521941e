"""Running totals of a history's size, so that a turn measures only what is new."""

from collections.abc import Sequence

from segue.catalog.facts import Model
from segue.core.messages import Message
from segue.handoff.repairs.parts import estimate_repaired
from segue.handoff.window.shrink import mask_results


class MessageSizes:
    """The sizes of a history's messages as one model would get them, in estimated tokens."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.masked_messages: dict[int, Message] = {}
        """The masked form of each message that has one, by position."""
        # Item n of each list is a total over the first n messages.
        self._tokens = [0]
        self._masked_tokens = [0]
        self._masked_counts = [0]

    @property
    def message_count(self) -> int:
        """How many messages are measured."""
        return len(self._tokens) - 1

    def extend(self, history: Sequence[Message]) -> None:
        """Measure the messages that have been added to the history."""
        for position in range(self.message_count, len(history)):
            message = history[position]
            size = estimate_repaired(message, self.model)
            masked_size = size
            if masked := mask_results(message):
                masked_size = estimate_repaired(masked, self.model)
                self.masked_messages[position] = masked
            self._tokens.append(self._tokens[-1] + size)
            self._masked_tokens.append(self._masked_tokens[-1] + masked_size)
            self._masked_counts.append(len(self.masked_messages))

    def truncate(self, message_count: int) -> None:
        """Forget all but the first messages."""
        for position in range(message_count, self.message_count):
            self.masked_messages.pop(position, None)
        for totals in (self._tokens, self._masked_tokens, self._masked_counts):
            del totals[message_count + 1 :]

    def measure_message(self, position: int) -> int:
        """Get the tokens of one message."""
        return self._tokens[position + 1] - self._tokens[position]

    def measure(self, span: range) -> int:
        """Get the tokens of the messages in a span."""
        return _sum_over(span, self._tokens)

    def measure_masked(self, span: range) -> int:
        """Get the tokens that the messages in a span take once their tool results are masked."""
        return _sum_over(span, self._masked_tokens)

    def count_masked(self, span: range) -> int:
        """Count the messages in a span that masking changes."""
        return _sum_over(span, self._masked_counts)


def _sum_over(span: range, totals: list[int]) -> int:
    return totals[span.stop] - totals[span.start] if span else 0
