"""Separates the answer from reasoning that a model writes before it, between tags such as `<think>` and `</think>`."""

from collections.abc import Callable

from segue.wire.scanning import find_partial_tag, skip_whitespace

_TAGS = ("<think>", "</think>", "<thinking>", "</thinking>", "<thought>", "</thought>")
_LONGEST_TAG = max(map(len, _TAGS))


class ThinkTagParser:
    """Splits the start of a text into reasoning and answer. The result is the same however the text is cut up.

    Only a tag before the answer opens reasoning. A later one is part of the answer, as in a reply about such tags.
    So the parser's work ends when the answer begins: once `answer_has_begun` is true, do not feed it any more.

    Args:
        on_reasoning: Receives each piece of the reasoning.
        on_answer: Receives the first piece of the answer.
        starts_in_reasoning: Whether the model's chat template has already written the opening tag.
    """

    def __init__(
        self, on_reasoning: Callable[[str], None], on_answer: Callable[[str], None], starts_in_reasoning: bool = False
    ) -> None:
        self.starts_in_reasoning = starts_in_reasoning
        self.answer_has_begun = False
        self._on_reasoning = on_reasoning
        self._on_answer = on_answer
        self._closing_tag = ""
        """The tag that will end the current reasoning. It is empty outside reasoning."""
        self._pending = ""
        """The end of the last piece, which may be the beginning of a tag."""
        self._leading_whitespace: list[str] = []
        """Whitespace before the answer. It is part of the answer only if the text has no tag."""
        self._has_seen_tag = False

    @property
    def is_in_reasoning(self) -> bool:
        """Whether reasoning has been opened and not yet closed."""
        return bool(self._closing_tag)

    def feed(self, text: str) -> None:
        """Read the next piece of the text."""
        text = self._pending + text
        self._pending = ""
        position = 0
        while position < len(text):
            if self._closing_tag:
                position = self._read_reasoning(text, position)
            else:
                position = self._read_outside_reasoning(text, position)

    def flush(self) -> None:
        """Pass on the text that was kept back because it might have become a tag."""
        pending = self._pending
        self._pending = ""
        if self._closing_tag:
            self._on_reasoning(pending)
        elif not self.answer_has_begun and (pending or any(self._leading_whitespace)):
            self._begin_answer(pending)

    def _read_outside_reasoning(self, text: str, start: int) -> int:
        """Read up to a tag, or find that the answer begins. Return the position at which to continue."""
        position = skip_whitespace(text, start)
        self._leading_whitespace.append(text[start:position])
        upcoming = text[position : position + _LONGEST_TAG]
        for tag in _TAGS:
            if upcoming.startswith(tag):
                self._apply_tag(tag)
                return position + len(tag)
            if tag.startswith(upcoming):
                self._pending = upcoming
                return len(text)

        if self.starts_in_reasoning:
            self._apply_tag("<think>")
            return position
        self._begin_answer(text[position:])
        return len(text)

    def _apply_tag(self, tag: str) -> None:
        """Enter reasoning for an opening tag. A closing tag with nothing before it is only dropped."""
        self._has_seen_tag = True
        self.starts_in_reasoning = False
        if not tag.startswith("</"):
            self._closing_tag = tag.replace("<", "</")

    def _read_reasoning(self, text: str, start: int) -> int:
        """Read reasoning up to its closing tag, or to the end of `text`. Return the position at which to continue."""
        closing_tag = self._closing_tag
        end = text.find(closing_tag, start)
        if end >= 0:
            self._on_reasoning(text[start:end])
            self._closing_tag = ""
            return end + len(closing_tag)
        end = find_partial_tag(text, (closing_tag,), start)
        self._on_reasoning(text[start:end])
        self._pending = text[end:]
        return len(text)

    def _begin_answer(self, text: str) -> None:
        self.answer_has_begun = True
        if not self._has_seen_tag:
            text = "".join(self._leading_whitespace) + text
        self._on_answer(text)


def strip_thinking(text: str) -> str:
    """Return `text` without the reasoning in think tags that it starts with."""
    if text[:1].isalnum():
        return text
    answer: list[str] = []
    parser = ThinkTagParser(on_reasoning=lambda reasoning: None, on_answer=answer.append)
    parser.feed(text)
    parser.flush()
    return "".join(answer)
