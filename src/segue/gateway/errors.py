"""The error that the gateway sends to a caller."""

from http import HTTPStatus

from segue.core.errors import Error, ProviderError

_STATUS_BY_KIND = {
    "input": HTTPStatus.BAD_REQUEST,
    "bad_request": HTTPStatus.BAD_REQUEST,
    "context_length": HTTPStatus.BAD_REQUEST,
    "budget": HTTPStatus.PAYMENT_REQUIRED,
    "not_found": HTTPStatus.NOT_FOUND,
    "session": HTTPStatus.CONFLICT,
    "rate_limit": HTTPStatus.TOO_MANY_REQUESTS,
    "config": HTTPStatus.SERVICE_UNAVAILABLE,
    "store": HTTPStatus.SERVICE_UNAVAILABLE,
}
"""Every other kind is a 502. That includes a provider's refusal of the operator's key or credit, because a 401 would
tell the caller that its own key is wrong."""


class HttpError(Exception):
    """An error with its HTTP status. Each API format writes it as a body of its own shape.

    Attributes:
        status: The HTTP status of the response.
        kind: The `kind` of a `segue.Error`, or a kind that only the gateway has, such as `key`.
        message: The text for the caller.
        retry_after: The seconds that the caller should wait before it tries again, if that is known.
    """

    def __init__(self, status: int, kind: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = int(status)
        self.kind = kind
        self.message = message
        self.retry_after = retry_after

    @classmethod
    def from_error(cls, error: Error) -> "HttpError":
        """Convert an error of the library."""
        status = _STATUS_BY_KIND.get(error.kind, HTTPStatus.BAD_GATEWAY)
        retry_after = error.retry_after if isinstance(error, ProviderError) else None
        return cls(status, error.kind, str(error), retry_after)

    @property
    def is_server_error(self) -> bool:
        """Whether the fault lies with the gateway or a provider, and not with the request."""
        return self.status >= HTTPStatus.INTERNAL_SERVER_ERROR
