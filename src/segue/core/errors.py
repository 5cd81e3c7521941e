"""What can go wrong, sorted by cause."""

import difflib
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from segue.core.replies import Attempt


class Error(Exception):
    """The base of every error that Segue raises. `attempts` lists what was tried before it."""

    kind: ClassVar[str] = "error"
    attempts: "tuple[Attempt, ...]" = ()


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
    """A provider refused or failed a call. `message` is in its own words, less any key."""

    kind = "provider"
    advice: ClassVar[str] = ""

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.status = status
        self.retry_after = retry_after
        self.model = ""

    def __str__(self) -> str:
        source = f"{self.model}{f' ({self.status})' if self.status else ''}: " if self.model else ""
        wait = f" It asks for a wait of {self.retry_after:.0f} s." if (self.retry_after or 0) >= 1 else ""
        lines = [f"{source}{self.message.rstrip('. ')}.{wait} {self.advice}".rstrip()]
        if len(self.attempts) > 1:
            lines += [f"  {n}. {a.model}: {a.outcome}: {a.error[:200]}" for n, a in enumerate(self.attempts, 1)]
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
    return f" Choose from: {', '.join(known)}." if 0 < len(known) < 40 else ""
