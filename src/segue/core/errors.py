"""What can go wrong, sorted by cause."""

import difflib
from collections.abc import Iterable
from typing import ClassVar

from segue.core.records import Attempt

_MAX_LISTED_ERROR = 200
"""Characters of each attempt's error that an error's text shows."""
_MAX_LISTED_CHOICES = 39


class Error(Exception):
    """The base of every error that Segue raises. `attempts` lists what was tried before it."""

    kind: ClassVar[str] = "error"
    attempts: tuple[Attempt, ...] = ()


class ConfigError(Error):
    """The configuration is wrong, or lacks something that this call needs."""

    kind = "config"


class InputError(Error, ValueError):
    """A message, tool or option is malformed. Nothing was sent."""

    kind = "input"


class BudgetError(Error):
    """A spending limit refuses the call."""

    kind = "budget"


class SessionError(Error):
    """A session is busy, belongs to someone else, or did not finish its turn."""

    kind = "session"


class OutputError(Error):
    """The model's answer did not match `output`, even after corrections. `text` is its last try."""

    kind = "output"
    text = ""


class StoreError(Error):
    """The store cannot be reached or read."""

    kind = "store"


class ProviderError(Error):
    """A provider refused or failed a call.

    Attributes:
        message: The provider's own words, without any key or quoted prompt.
        status: The HTTP status, if a response came.
        retry_after: The seconds that the provider asks us to wait, if it does.
        model: The `provider/model` that was called.
    """

    kind = "provider"
    advice: ClassVar[str] = ""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.retry_after = retry_after
        self.model = ""

    def __str__(self) -> str:
        text = f"{self.message.rstrip('. ')}."
        if self.model:
            source = f"{self.model} ({self.status})" if self.status else self.model
            text = f"{source}: {text}"
        if self.retry_after is not None and self.retry_after >= 1:
            text += f" It asks for a wait of {self.retry_after:.0f} s."
        lines = [f"{text} {self.advice}".rstrip()]
        if len(self.attempts) > 1:
            for number, attempt in enumerate(self.attempts, 1):
                lines.append(f"  {number}. {attempt.model}: {attempt.outcome}: {attempt.error[:_MAX_LISTED_ERROR]}")
        return "\n".join(lines)


class AuthError(ProviderError):
    """The key was refused."""

    kind = "auth"
    advice = "Check the key, and that it belongs to this provider and region."


class QuotaError(ProviderError):
    """The account has no credit left."""

    kind = "quota"
    advice = "Add credit to the account, or use another key."


class RateLimitError(ProviderError):
    """Too many requests or tokens, for now."""

    kind = "rate_limit"
    advice = "Try later, or give the route more keys or a fallback."


class NotFoundError(ProviderError):
    """The model or the address does not exist."""

    kind = "not_found"
    advice = "Check the model's name (`segue models`) and the provider's base_url."


class ContextOverflowError(ProviderError):
    """The request is larger than the model's window."""

    kind = "context_length"
    advice = "Send less, use a model with a larger window, or let a session or fit=True shorten the history."


class BadRequestError(ProviderError):
    """The provider cannot accept this request, however often it is sent."""

    kind = "bad_request"
    advice = "Change the request; sending it again will not help."


class ServerError(ProviderError):
    """The provider failed, is overloaded, or sent something unreadable."""

    kind = "server"
    advice = "Try later, or give the route a fallback."


class NetworkError(ProviderError):
    """The provider could not be reached. `unreachable` is set where no connection was ever made."""

    kind = "network"
    advice = "Check the address, the network and the proxy; `segue doctor` tests them."
    unreachable = False


class StreamError(ProviderError):
    """The reply was cut or stalled. `partial` is the text that had arrived."""

    kind = "stream"
    advice = "Try again, or try another model."
    partial = ""
    stalled = False


def suggest(name: object, known: Iterable[str], count: int = 1) -> str:
    """Write the end of an error message that names the nearest of `known`, or all of them where they are few."""
    known = sorted(known)
    if nearest := difflib.get_close_matches(str(name), known, n=count):
        return f" Did you mean {' or '.join(nearest)}?"
    return f" Choose from: {', '.join(known)}." if 0 < len(known) <= _MAX_LISTED_CHOICES else ""
