"""Turns a provider's report of a failure into a `ProviderError`: an error status, an error body or an error event."""

import email.utils
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from segue.catalog.entries import ErrorRule
from segue.core import errors
from segue.core.errors import ProviderError
from segue.core.json import Json
from segue.wire.error_rules import DEFAULT_RULES

STATUS_OK = 200
"""The status of an error that is reported inside a successful response."""
_FIRST_FAILURE_STATUS = 300
_MAX_MESSAGE_LENGTH = 16_000
"""How many characters of an error are read."""
_MILLISECONDS_PER_SECOND = 1000

_MESSAGE_FIELDS = ("message", "Message", "status_msg", "detail", "msg")
_CODE_FIELDS = ("code", "status_code", "type", "status")
_ERROR_CLASSES: dict[str, type[ProviderError]] = {
    error_class.kind: error_class
    for error_class in (
        errors.AuthError,
        errors.QuotaError,
        errors.RateLimitError,
        errors.NotFoundError,
        errors.ContextOverflowError,
        errors.BadRequestError,
        errors.ServerError,
    )
}

# `re` compiles these patterns when they are first used, which keeps start-up short.
_HTML_TAG = r"<[^<>]*>"
_FAILURE_STATUS = "[45][0-9][0-9]"
_PLAIN_NUMBER = r"[0-9]{1,12}(\.[0-9]+)?"
_SIGNED_DATA = "signature|encrypted.content|redacted_thinking|type 'reasoning'|item with id"
_WORDS_BEFORE_WINDOW = (
    "maximum (?:context|prompt) length is",
    "tokens >",
    r"tokens allowed \(",
    "model token limit:",
    r"should be \[1,",
    "model with",
    r"context size \(",
    r"context limit: \d+ \+ \d+ >",
    "context length of(?: only)?",
)
_WINDOW_SIZE = rf"(?:{'|'.join(_WORDS_BEFORE_WINDOW)}) ?(?P<tokens>\d+)"


def classify_error(
    status: int, body: Any, rules: Sequence[ErrorRule] = (), headers: Mapping[str, str] | None = None
) -> ProviderError:
    """Make the error that a response stands for. The error's class tells the cause.

    Args:
        status: The response's HTTP status.
        body: The body or the event, as bytes or as parsed JSON.
        rules: The provider's own rules, which are tried before the default ones.
        headers: The response's headers, which may say how long to wait.
    """
    if isinstance(body, bytes):
        body = _parse_body(body)
    fields = _find_error_fields(body)
    message = _read_message(fields, status)
    codes = [str(fields[name]) for name in _CODE_FIELDS if fields.get(name)]
    if status < _FIRST_FAILURE_STATUS:
        # An error inside a successful response often has the real status as its code.
        status = _find_status(codes) or status

    text = " ".join([*codes, message])
    rule = next(rule for rule in (*rules, *DEFAULT_RULES) if _matches(rule, status, text))
    error_class = _ERROR_CLASSES[rule.kind]
    return error_class(message, status=status, retry_after=_read_retry_after(headers or {}, fields))


def find_window(error: ProviderError) -> int | None:
    """Find the size of the model's window, in tokens, in the message of a "prompt too long" error."""
    match = re.search(_WINDOW_SIZE, error.message, re.IGNORECASE)
    return int(match["tokens"]) if match else None


def blames_signature(error: ProviderError) -> bool:
    """Tell whether a request was refused because of signed or encrypted data from an earlier reply."""
    return re.search(_SIGNED_DATA, error.message, re.IGNORECASE) is not None


def _parse_body(body: bytes) -> Any:
    """Parse a body as JSON. Any other body, such as a proxy's HTML page, becomes one line of text without tags."""
    try:
        return msgspec.json.decode(body)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        text = body[:_MAX_MESSAGE_LENGTH].decode(errors="replace")
        words = re.sub(_HTML_TAG, " ", text).split()
        return " ".join(words)


def _find_error_fields(body: Any) -> Json:
    """Find the object that holds the error's message and code. Providers nest it in different ways."""
    error = body
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error.get("base_resp") or error
    return error if isinstance(error, dict) else {"message": error}


def _read_message(fields: Json, status: int) -> str:
    """Read the provider's explanation. If no field is known to hold one, return all the fields as JSON."""
    if not any(fields.values()):
        return f"HTTP {status} with no explanation"
    explanation = next((fields[name] for name in _MESSAGE_FIELDS if fields.get(name)), fields)
    message = explanation if isinstance(explanation, str) else msgspec.json.encode(explanation).decode()
    message = message[:_MAX_MESSAGE_LENGTH]

    # OpenRouter says only "Provider returned error", and quotes the provider here.
    metadata = fields.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        quoted = str(metadata["raw"])[:_MAX_MESSAGE_LENGTH]
        message += f": {quoted}"
    return message


def _find_status(codes: list[str]) -> int | None:
    """Find the first of an error's codes that is the HTTP status of a failure."""
    for code in codes:
        if re.fullmatch(_FAILURE_STATUS, code):
            return int(code)
    return None


def _matches(rule: ErrorRule, status: int, text: str) -> bool:
    if rule.status and status not in rule.status:
        return False
    return re.search(rule.match, text, re.IGNORECASE) is not None


def _read_retry_after(headers: Mapping[str, str], fields: Json) -> float | None:
    """Read how many seconds the provider asks to wait. It may give milliseconds, seconds or a date."""
    milliseconds = headers.get("retry-after-ms", "")
    if re.fullmatch(_PLAIN_NUMBER, milliseconds):
        return float(milliseconds) / _MILLISECONDS_PER_SECOND

    seconds_or_date = headers.get("retry-after") or _find_retry_delay(fields)
    if re.fullmatch(_PLAIN_NUMBER, seconds_or_date):
        return float(seconds_or_date)

    date = email.utils.parsedate_tz(seconds_or_date)
    if date is None:
        return None
    return max(email.utils.mktime_tz(date) - time.time(), 0)


def _find_retry_delay(fields: Json) -> str:
    """Find the seconds to wait in an error's details, where Gemini puts them. Return "" if they are not there."""
    match = re.search(r"'retryDelay': '(?P<seconds>[\d.]+)s'", str(fields.get("details")))
    return match["seconds"] if match else ""
