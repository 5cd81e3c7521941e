"""Steps through text that arrives in pieces, for the parsers of think tags and call tags."""


def find_partial_tag(text: str, tags: tuple[str, ...], start: int) -> int:
    """Find where the end of `text` may be the beginning of one of `tags`, at `start` or later.

    The text from there on must wait for the next piece. If no text must wait, return the length of `text`.
    """
    if "<" not in text:
        return len(text)
    longest_tag = max(map(len, tags))
    position = text.rfind("<", -longest_tag)
    if position >= 0:
        tail = text[position:]
        if any(tag.startswith(tail) for tag in tags):
            return max(position, start)
    return len(text)


def skip_whitespace(text: str, position: int) -> int:
    """Return the first position, from `position` on, that does not hold whitespace."""
    while position < len(text) and text[position].isspace():
        position += 1
    return position
