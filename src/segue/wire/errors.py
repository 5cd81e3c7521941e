"""The one error classifier, for statuses, error bodies and error events alike."""

import email.utils
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from segue.catalog.facts import ErrorRule
from segue.core import errors
from segue.core.errors import ProviderError

_READ = 16_000
"""Characters of an error that are looked at."""
_OVERFLOW = (
    "context_length_exceeded",
    "exceeds? (the )?(available )?context (window|size|limit|length)",
    "(prompt|input) (is )?too long",
    "input token count.*exceeds the maximum",
    "input tokens exceeded",
    "maximum (context|prompt) length",
    "reduce the length of the messages",
    "too large for model with",
    "exceeded model token limit",
    "context window exceeds limit",
    "exceed_context_size",
    "greater than the context length",
    "longer than the (model's context|maximum model) length",
    "model_context_window_exceeded",
    "range of input length should be",
    "too_many_prompt_tokens",
    "prompt exceeds max length",
)
RULES = (
    # The first rule that holds wins, and a provider's own come before these.
    ErrorRule("rate_limit", "refresh|resets? (in|at)", (402,)),
    ErrorRule("quota", "insufficient_quota|credit balance|insufficient.(account.)?(balance|credit)|余额不足|arrearage"),
    ErrorRule("quota", "billing_(hard_limit|not_active|error)|exceeded_current_quota|specified api usage limits"),
    ErrorRule("quota", status=(402,)),
    ErrorRule("rate_limit", status=(429,)),
    # Groq says with a 413 that a request is above the tokens a minute; no wait makes it fit.
    ErrorRule("context_length", "|".join(_OVERFLOW)),
    ErrorRule("context_length", status=(413,)),
    ErrorRule("bad_request", "flagged|moderation", (403,)),
    ErrorRule("auth", status=(401, 403)),
    ErrorRule("auth", "api.key.(not valid|invalid|expired)|(invalid|incorrect).api.key|authentication_error"),
    ErrorRule("bad_request", "item with id .* not found", (404,)),
    ErrorRule("not_found", status=(404, 405, 301, 302, 303, 307, 308)),
    ErrorRule("not_found", "model_not_found|not_found_error|model not exist|invalid.model|model identifier is invalid"),
    ErrorRule("not_found", "not a valid model id", (400,)),
    ErrorRule("server", status=(408, 409, 425, 498, 499, *range(500, 600))),
    ErrorRule("rate_limit", "rate.?limit|too.many.requests|throttl|resource_exhausted"),
    ErrorRule("bad_request", status=tuple(range(400, 500))),
    ErrorRule("bad_request", "invalid_request|invalid_argument|invalid_prompt|validation|data_inspection_failed"),
    ErrorRule("server"),
)
_CLASSES: dict[str, type[ProviderError]] = {
    kind.kind: kind
    for kind in (
        errors.AuthError,
        errors.QuotaError,
        errors.RateLimitError,
        errors.NotFoundError,
        errors.ContextOverflowError,
        errors.BadRequestError,
        errors.ServerError,
    )
}
_WINDOW = re.compile(
    r"(?:maximum (?:context|prompt) length is|tokens >|tokens allowed \(|model token limit:|should be \[1,|model with"
    r"|context size \(|context limit: \d+ \+ \d+ >|context length of(?: only)?) ?(\d+)",
    re.I,
)


def classify_error(
    status: int, body: Any, rules: Sequence[ErrorRule] = (), headers: Mapping[str, str] | None = None
) -> ProviderError:
    """The error that a response stands for. `body` is bytes, or JSON that is already parsed."""
    if isinstance(body, bytes):
        try:
            body = msgspec.json.decode(body)
        except (msgspec.DecodeError, RecursionError, UnicodeError):
            body = " ".join(re.sub(r"<[^<>]*>", " ", body[:_READ].decode(errors="replace")).split())
    inner = body[0] if isinstance(body, list) and body else body
    if isinstance(inner, dict):
        inner = inner.get("error") or inner.get("base_resp") or inner
    fields = inner if isinstance(inner, dict) else {"message": inner}
    said = next((fields[key] for key in ("message", "Message", "status_msg", "detail", "msg") if fields.get(key)), None)
    message = (said if isinstance(said, str) else msgspec.json.encode(said or fields).decode())[:_READ]
    if not any(fields.values()):
        message = f"HTTP {status} with no explanation"
    # OpenRouter says only "Provider returned error", and quotes the provider here.
    if isinstance(metadata := fields.get("metadata"), dict) and metadata.get("raw"):
        message += f": {str(metadata['raw'])[:_READ]}"
    codes = [str(fields[key]) for key in ("code", "status_code", "type", "status") if fields.get(key)]
    if status < 300:
        status = next((int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)), status)
    text = " ".join([*codes, message])
    rule = next(r for r in (*rules, *RULES) if (not r.status or status in r.status) and re.search(r.match, text, re.I))
    return _CLASSES[rule.kind](message, status=status, retry_after=_retry_after(headers or {}, fields))


def _retry_after(headers: Mapping[str, str], fields: dict[str, Any]) -> float | None:
    # Gemini puts it in the body.
    in_body = re.search(r"'retryDelay': '([\d.]+)s'", str(fields.get("details")))
    given = headers.get("retry-after") or (in_body[1] if in_body else "")
    for value, unit in ((headers.get("retry-after-ms", ""), 1000), (given, 1)):
        if re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", value):
            return float(value) / unit
    date = email.utils.parsedate_tz(given)
    return max(email.utils.mktime_tz(date) - time.time(), 0) if date else None


def find_window(error: ProviderError) -> int | None:
    """The window that an overflow error names."""
    found = _WINDOW.search(error.message)
    return int(found[1]) if found else None


def blames_signature(error: ProviderError) -> bool:
    """Whether a request was refused for signed or encrypted data that it replayed."""
    return bool(
        re.search("signature|encrypted.content|redacted_thinking|type 'reasoning'|item with id", error.message, re.I)
    )
