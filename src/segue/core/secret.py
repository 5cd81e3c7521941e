"""Strings that must not be shown."""

import re
from collections.abc import Iterable

_MIN_SECRET_LENGTH = 6
"""A shorter key is a dummy, such as "x". To hide it would only garble the text."""


class Secret(str):
    """A key, or a value that may hold one. It works as a string, but its `repr` is masked."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "'***'"


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """Mask the given secrets in a text, and the user and password of any URL in it."""
    for secret in secrets:
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "***")
    return re.sub(r"(?<=://)[^/\s]*@", "***@", text)
