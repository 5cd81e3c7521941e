"""Strings that must not be shown."""

import re
from collections.abc import Iterable


class Secret(str):
    """A key, or a value that may hold one. It works as a string, but its `repr` is masked."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "'***'"


def redact(text: str, secrets: Iterable[str] = ()) -> str:
    """`text` without the given secrets, and without the password of any URL in it."""
    for secret in secrets:
        if len(secret) >= 6:  # Blanking a dummy key such as "x" would only garble the text.
            text = text.replace(secret, "***")
    return re.sub(r"(?<=://)[^/\s]*@", "***@", text)
