"""Cutting a text into passages, which are the units that are searched and quoted."""

import re
from collections.abc import Iterator

from segue.core import tokens

PASSAGE_VERSION = 1
"""Stored layouts name passages by number. Raise this with any change to how they are cut, and those are made anew."""

_PASSAGE_TOKENS = 150
"""Most chat turns are one passage. A long answer or tool result is many."""
_OVERLAP_SHARE = 1 / 5
"""How much of a passage the next one repeats, where the cut falls inside a sentence."""
_SENTENCE_END = re.compile(r"\n\n*|\. +|! +|\? +|; +|。\n*|！\n*|？\n*|；\n*")
"""The end of a line or a sentence. Each choice begins with one plain character, which lets `re` skip ahead quickly."""
_BLANKS = re.compile(r"[\n ]*")
_SEARCH_LENGTH = 100_000
"""The characters that one search goes through. No other thread can run during a search."""


def split_into_passages(text: str) -> list[str]:
    """Cut a text into passages, without the white space around them."""
    max_length = _PASSAGE_TOKENS * len(text) // max(tokens.estimate_text(text), 1)
    passages = _cut_at_sentences(text, max_length) if len(text) > max_length else [text]
    return [stripped for passage in passages if (stripped := passage.strip())]


def _cut_at_sentences(text: str, max_length: int) -> Iterator[str]:
    """Cut at the ends of lines and sentences. Only a sentence that is too long by itself is cut elsewhere."""
    overlap = int(max_length * _OVERLAP_SHARE)
    start = 0
    previous_end = 0
    for end in _find_sentence_ends(text):
        if end - start > max_length and previous_end > start:
            yield text[start:previous_end]
            start = previous_end
        while end - start > max_length:
            yield text[start : start + max_length]
            start += max_length - overlap
        previous_end = end
    yield text[start:]


def _find_sentence_ends(text: str) -> Iterator[int]:
    """Yield the position after each line and sentence, and then the end of the text."""
    start = 0
    while start < len(text):
        stop = start + _SEARCH_LENGTH
        # The blanks after a sentence belong to its end, so a search must not stop among them.
        if blanks := _BLANKS.match(text, stop):
            stop = blanks.end()
        for match in _SENTENCE_END.finditer(text, start, stop):
            yield match.end()
        start = stop
    yield len(text)
