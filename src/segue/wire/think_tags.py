"""Reasoning that arrives inside the answer, between think tags."""

from collections.abc import Callable

_NAMES = ("think", "thinking", "thought")
_TAGS = tuple(f"<{slash}{name}>" for name in _NAMES for slash in ("", "/"))


def held_back(text: str, tags: tuple[str, ...]) -> int:
    """Where a tail of `text` begins that may yet grow into one of `tags`; else the length of `text`."""
    at = text.rfind("<", -max(map(len, tags))) if "<" in text else -1
    return at if at >= 0 and any(tag.startswith(text[at:]) for tag in tags) else len(text)


class ThinkTags:
    """Splits text into reasoning and answer, however it is cut into pieces.

    Only a tag at the start opens reasoning: one further on is part of the answer, as in a question about tags.
    """

    def __init__(self, reasoning: Callable[[str], None], answer: Callable[[str], None], opened: bool = False) -> None:
        self._reasoning, self._answer = reasoning, answer
        self.opened = opened
        """The template has supplied the opening tag."""
        self.done = False
        """The answer has begun, and all that follows is part of it."""
        self._closer = ""
        self._held = ""
        self._spaces: list[str] = []
        self._after_tag = False

    def feed(self, text: str) -> None:
        text, self._held = self._held + text, ""
        at = 0
        if text[:1].isalnum() and not (self._closer or self.opened):
            self._begin(text)
            return
        while at < len(text):
            at = self._inside(text, at) if self._closer else self._before(text, at)

    def _before(self, text: str, at: int) -> int:
        start = at
        while at < len(text) and text[at].isspace():
            at += 1
        self._spaces.append(text[start:at])
        head = text[at : at + 12]
        if tag := next((tag for tag in _TAGS if head.startswith(tag)), ""):
            self._closer = "" if tag[1] == "/" else f"</{tag[1:]}"
            self._after_tag, self.opened = True, False
            return at + len(tag)
        if any(tag.startswith(head) for tag in _TAGS):
            self._held = head
        elif self.opened:
            self._closer, self._after_tag, self.opened = "</think>", True, False
            return at
        else:
            self._begin(text[at:])
        return len(text)

    def _inside(self, text: str, at: int) -> int:
        if (end := text.find(self._closer, at)) >= 0:
            self._reasoning(text[at:end])
            end, self._closer = end + len(self._closer), ""
            return end
        end = max(held_back(text, (self._closer,)), at)
        self._reasoning(text[at:end])
        self._held = text[end:]
        return len(text)

    def _begin(self, text: str) -> None:
        self.done = True
        self._answer(text if self._after_tag else "".join([*self._spaces, text]))

    @property
    def unclosed(self) -> bool:
        return bool(self._closer)

    def flush(self) -> None:
        """Give up what was held back as the possible start of a tag."""
        held, self._held = self._held, ""
        if self._closer:
            self._reasoning(held)
        elif not self.done and (held or any(self._spaces)):
            self._begin(held)


def without_thinking(text: str) -> str:
    """`text` less the tagged reasoning that it starts with."""
    answer: list[str] = []
    tags = ThinkTags(lambda _: None, answer.append)
    tags.feed(text)
    tags.flush()
    return "".join(answer)
