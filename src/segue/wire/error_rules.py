"""The rules that tell an error's cause from its status and its words, for all providers."""

from segue.catalog.entries import ErrorRule

_OVERFLOW_PATTERNS = (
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
"""The ways in which providers say that a prompt does not fit the model's window."""

DEFAULT_RULES = (
    # A 402 for an allowance that renews itself is only a reason to wait.
    ErrorRule("rate_limit", "refresh|resets? (in|at)", (402,)),
    ErrorRule("quota", "insufficient_quota|credit balance|insufficient.(account.)?(balance|credit)|余额不足|arrearage"),
    ErrorRule("quota", "billing_(hard_limit|not_active|error)|exceeded_current_quota|specified api usage limits"),
    ErrorRule("quota", status=(402,)),
    ErrorRule("rate_limit", status=(429,)),
    ErrorRule("context_length", "|".join(_OVERFLOW_PATTERNS)),
    # Groq answers 413 to a request that has more tokens than a whole minute allows. No wait makes it fit.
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
"""The first rule that matches wins, and the last matches every error. A provider's own rules come before these."""
