"""The error body that OpenAI's two formats, Chat Completions and Responses, share."""

from http import HTTPStatus

from segue.core.json import Json
from segue.gateway.errors import HttpError

_TYPE_BY_STATUS: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "authentication_error",
    HTTPStatus.PAYMENT_REQUIRED: "insufficient_quota",
    HTTPStatus.FORBIDDEN: "permission_error",
    HTTPStatus.TOO_MANY_REQUESTS: "rate_limit_error",
}
_CODE_BY_KIND = {
    "context_length": "context_length_exceeded",
    "rate_limit": "rate_limit_exceeded",
    "key": "invalid_api_key",
    "budget": "insufficient_quota",
    "model": "model_not_found",
}


def build_openai_error(error: HttpError) -> Json:
    """Build the body of an error response."""
    if error.is_server_error:
        error_type = "server_error"
        code = _CODE_BY_KIND.get(error.kind, error_type)
    else:
        error_type = _TYPE_BY_STATUS.get(error.status, "invalid_request_error")
        code = _CODE_BY_KIND.get(error.kind, error.kind)

    message = error.message
    if error.kind == "context_length":
        # Callers recognise OpenAI's wording, and shorten their history.
        message = f"Your input exceeds the context window of this model (its maximum context length). {message}"
    return {"error": {"message": message, "type": error_type, "param": None, "code": code}}
