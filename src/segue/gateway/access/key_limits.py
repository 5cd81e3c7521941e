"""Keeping each key within its limits on requests and tokens."""

import contextlib
import math
import string
from collections.abc import AsyncIterator
from http import HTTPStatus

from segue.core.offload import MANY_BYTES, offload_if
from segue.gateway.errors import HttpError
from segue.gateway.keys import Key
from segue.routing.limits import Permit, RateLimiter, RateLimits, SharedLimits
from segue.routing.meters import metered

NO_LIMITS = RateLimits()

_BYTES_PER_TOKEN = 4
_DEFAULT_RETRY_AFTER = 1
"""The seconds that a caller is told to wait when its limit frees up at no known time."""
_BASE64_ALPHABET = (string.ascii_letters + string.digits + "+/-_").encode()
_MARK_BASE64 = bytes(ord("x") if byte in _BASE64_ALPHABET else ord(" ") for byte in range(256))
"""A table for `bytes.translate`. It turns each character of base64 into `x`, and every other into a space."""
_LONG_BASE64_RUN = b"x" * 1000


class KeyLimiter:
    """The rate limiters of all keys that have limits."""

    def __init__(self, shared_limits: SharedLimits | None, workers: int) -> None:
        self._shared_limits = shared_limits
        self._can_enforce = workers == 1 or shared_limits is not None
        self._limiters: dict[str, RateLimiter] = {}

    @contextlib.asynccontextmanager
    async def admit(self, key: Key, body: bytes) -> AsyncIterator[None]:
        """Count one request against a key's limits. Every attempt inside the block counts, even a cancelled one.

        Raises:
            HttpError: The key is at its limit, or its limits cannot be kept.
        """
        limiter = self._get_limiter(key)
        estimate = 0
        if key.caps.tpm:
            estimate = await offload_if(len(body) > MANY_BYTES, estimate_body_tokens, body)
        permit = Permit(estimate)
        wait = await limiter.take(permit)
        if wait:
            retry_after = _DEFAULT_RETRY_AFTER if wait == math.inf else wait
            message = f"The key {key.name} is at its limit."
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "rate_limit", message, retry_after)

        with metered() as meter:
            try:
                yield
            finally:
                used_tokens = sum(attempt.usage.input + attempt.usage.output for attempt in meter.attempts)
                await limiter.release(permit, used_tokens)

    def _get_limiter(self, key: Key) -> RateLimiter:
        if not self._can_enforce:
            message = f"The key {key.name} has limits, which several workers keep only with `redis`."
            raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, "config", message)
        if key.name not in self._limiters:
            scope = f"gateway key {key.name}"
            self._limiters[key.name] = RateLimiter(scope, key.caps, max_queued=0, shared=self._shared_limits)
        return self._limiters[key.name]


def estimate_body_tokens(body: bytes) -> int:
    """Estimate the tokens of a request from its size.

    Long runs of base64 are left out. They are media and signatures, whose length says nothing about their tokens.
    """
    base64_size = 0
    for start in range(0, len(body), MANY_BYTES):  # One call on a huge body would hold Python's global lock too long.
        base64_size += _measure_base64(body[start : start + MANY_BYTES])
    return (len(body) - base64_size) // _BYTES_PER_TOKEN


def _measure_base64(data: bytes) -> int:
    """Add up the lengths of the long runs of base64. A regular expression takes many times as long to do this."""
    marks = data.translate(_MARK_BASE64) + b" "
    size = 0
    run_start = marks.find(_LONG_BASE64_RUN)
    while run_start >= 0:
        run_end = marks.index(b" ", run_start)
        size += run_end - run_start
        run_start = marks.find(_LONG_BASE64_RUN, run_end)
    return size
