"""Providers quote keys and prompts in their errors, and errors end up in logs."""

import re

from segue.core.errors import ProviderError
from segue.core.requests import Request
from segue.core.secret import redact
from segue.handoff.quoting import quotable_text

_SHOWN = 2000
_SEARCHED = 400_000
"""Characters of the conversation, from its end."""
_RUN = 32
"""Characters in a row that an error shares with a prompt only by quoting it."""
_ODD_WORD = re.compile(r"[\w@.+-]{10,}")


def scrub(error: ProviderError, secrets: list[str], request: Request) -> None:
    """Take keys out of an error's message, and whatever it quotes of the request."""
    message = redact(error.message, secrets)[:_SHOWN]
    texts, size = [request.options.get("system") or ""], 0
    for source in reversed(request.messages) if error.status else ():
        texts.append(quotable_text(source)[-_SEARCHED:])
        if (size := size + len(texts[-1])) > _SEARCHED:
            break
    prompt = "\n".join(texts)
    quoted = [(at, at + _RUN) for at in range(0, len(message) - _RUN + 1, 8) if message[at : at + _RUN] in prompt]
    quoted += [
        m.span() for text in set(texts) if 8 <= len(text) <= len(message) for m in re.finditer(re.escape(text), message)
    ]
    for word in _ODD_WORD.finditer(message):  # A code, an address or a number, but not a parameter's name.
        if re.search(r"[\dA-Z@]", word[0][1:]) and word[0].rstrip(".") in prompt:
            quoted.append(word.span())
    shown: list[str] = []
    done = 0
    for start, end in sorted(quoted):
        if end <= done:
            continue
        while start > done and message[start - 1 : end] in prompt:
            start -= 1
        while end < len(message) and message[start : end + 1][-_RUN:] in prompt:
            end += 1
        if start > done or not shown:
            shown += [message[done:start], "[prompt]"]
        done = max(done, end)
    error.message = "".join([*shown, message[done:]])
    error.args = (error.message,)
