"""The limits on how many requests, and how many bytes of them, one worker holds at a time."""

from http import HTTPStatus

from segue.gateway.errors import HttpError

_MAX_FULL_BODIES = 16
"""The requests that are under way may together hold as many bytes as this many bodies of the largest size."""
_RETRY_AFTER = 1


class Capacity:
    """Counts the requests that are under way, and the bytes of their bodies."""

    def __init__(self) -> None:
        self._requests = 0
        self._bytes = 0

    def reserve_request(self, max_requests: int) -> None:
        """Count a new request, or raise an `HttpError` if there are too many. A refused request is not counted."""
        if self._requests >= max_requests:
            message = "The gateway has too many requests under way (gateway.max_requests)."
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "rate_limit", message, _RETRY_AFTER)
        self._requests += 1

    def reserve_bytes(self, max_body_size: int, size: int) -> None:
        """Count bytes that have arrived, and raise an `HttpError` if there are too many. They count in either case."""
        self._bytes += size
        if self._bytes > _MAX_FULL_BODIES * max_body_size:
            message = "The gateway has too many large requests under way (gateway.max_body)."
            raise HttpError(HTTPStatus.TOO_MANY_REQUESTS, "rate_limit", message, _RETRY_AFTER)

    def release(self, size: int) -> None:
        """Stop counting a request, and the `size` bytes that had arrived of it."""
        self._requests -= 1
        self._bytes -= size
