"""Cleaning a provider's error of keys and prompts. Providers quote both, and errors end up in logs."""

import re
from collections.abc import Iterable, Iterator

from segue.core.errors import ProviderError
from segue.core.secret import redact

Span = tuple[int, int]

_MAX_MESSAGE = 2000
"""The most characters of an error that are kept."""
_MAX_SEARCHED = 400_000
"""How many characters of the prompt's end are searched."""
_QUOTE_LENGTH = 32
"""If an error and the prompt share so many characters in a row, the error quotes the prompt."""
_QUOTE_STEP = 8
_MIN_WHOLE_TEXT = 8
"""A shorter text counts as quoted too, if the error holds all of it and it has at least this length."""
_LONG_WORD = re.compile(r"[\w@.+-]{10,}")
_SIGN_OF_PRIVATE_WORD = re.compile(r"[\dA-Z@]")
"""A code, an address or a number has one of these after its first character. A parameter's name does not."""


def scrub_error(error: ProviderError, secrets: list[str], private_texts: Iterable[str]) -> None:
    """Take the keys out of an error's message, and put `[prompt]` for whatever it quotes of the user's texts."""
    message = redact(error.message, secrets)[:_MAX_MESSAGE]
    if error.status:  # An error without a status is in Segue's own words.
        texts = _take_newest(private_texts)
        prompt = "\n".join(texts)
        message = _blank_quotes(message, sorted(_find_quotes(message, texts, prompt)), prompt)
    error.message = message
    error.args = (message,)


def _take_newest(texts: Iterable[str]) -> list[str]:
    taken = []
    size = 0
    for text in texts:
        taken.append(text[-_MAX_SEARCHED:])
        size += len(taken[-1])
        if size > _MAX_SEARCHED:
            break
    return taken


def _find_quotes(message: str, texts: list[str], prompt: str) -> Iterator[Span]:
    """Find the long runs, the whole short texts and the private words that a message shares with the prompt."""
    for start in range(0, len(message) - _QUOTE_LENGTH + 1, _QUOTE_STEP):
        if message[start : start + _QUOTE_LENGTH] in prompt:
            yield start, start + _QUOTE_LENGTH
    for text in set(texts):
        if _MIN_WHOLE_TEXT <= len(text) <= len(message) and text in message:
            yield from (match.span() for match in re.finditer(re.escape(text), message))
    for word in _LONG_WORD.finditer(message):
        if _SIGN_OF_PRIVATE_WORD.search(word[0], 1) and word[0].rstrip(".") in prompt:
            yield word.span()


def _blank_quotes(message: str, quotes: list[Span], prompt: str) -> str:
    """Widen each quote as far as it still matches the prompt, and replace it. Quotes that touch become one."""
    pieces: list[str] = []
    copied_until = 0
    for start, end in quotes:
        if end <= copied_until:
            continue
        while start > copied_until and message[start - 1 : end] in prompt:
            start -= 1
        while end < len(message) and message[start : end + 1][-_QUOTE_LENGTH:] in prompt:
            end += 1
        if start > copied_until or not pieces:
            pieces += [message[copied_until:start], "[prompt]"]
        copied_until = end
    return "".join([*pieces, message[copied_until:]])
