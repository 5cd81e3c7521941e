"""Errors are sorted by cause, whatever status and shape they come in."""

import email.utils
import time

import pytest

import segue
from segue.wire.errors import classify_error, find_window
from segue.wire.rate_headers import read_pause
from tests.upstream import KEY, Response, fail, sse, whole


def catch_error(connect, upstream, provider, response, stream=False):
    upstream.will(response)
    client = connect(providers={provider: {"base_url": upstream.url, "api_key": KEY}}, retry={"attempts": 1})
    with pytest.raises(segue.ProviderError) as failure:
        if stream:
            _ = client.stream("Hi", model=provider).reply
        else:
            client.chat("Hi", model=provider)
    return failure.value


@pytest.mark.parametrize(
    ("provider", "response", "kind"),
    [
        ("openai", fail(429, "You exceeded your current quota", "insufficient_quota"), segue.QuotaError),
        ("zai", fail(429, "Please recharge.", "1113"), segue.QuotaError),
        ("anthropic", fail(400, "Your credit balance is too low to access the API."), segue.QuotaError),
        ("minimax", fail(500, "insufficient balance (1008)"), segue.QuotaError),
        ("openrouter", fail(402, "Add more funds"), segue.QuotaError),
        ("dashscope", whole({"error": {"code": "insufficient_quota"}}, 429), segue.RateLimitError),
        ("together", fail(402, "Wait for the automatic refresh in the rolling window"), segue.RateLimitError),
        ("anthropic", fail(529, "Overloaded"), segue.ServerError),
        ("openai", Response([b"<html><h1>Bad gateway</h1></html>"], 502), segue.ServerError),
        ("mistral", whole({"detail": [{"msg": "Extra inputs are not permitted"}]}, 422), segue.BadRequestError),
        ("cerebras", Response([], 400), segue.BadRequestError),
        ("groq", Response([], 307, {"location": "http://127.0.0.1:9/"}), segue.NotFoundError),
    ],
)
def test_the_cause_goes_by_status_words_and_provider(connect, upstream, provider, response, kind):
    """Lack of credit is recognised under any status, and is not confused with a throttle that has the same code."""
    assert type(catch_error(connect, upstream, provider, response)) is kind


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("provider", ["openai", "anthropic", "gemini", "deepseek"])
def test_a_200_may_carry_an_error(connect, upstream, provider, stream):
    for code, kind in ((502, segue.ServerError), (429, segue.RateLimitError)):
        body = {"error": {"code": code, "message": "down"}}
        for response in (whole(body), sse(body)):
            error = catch_error(connect, upstream, provider, response, stream)
            assert (type(error), error.message) == (kind, "down")


def test_lifecycle_and_error_frames_are_not_output(connect, upstream):
    """A stream that fails after only its opening events can still be retried."""
    done = {"status": "completed", "output": [{"type": "message", "content": [{"type": "output_text", "text": "ok"}]}]}
    upstream.will(
        sse(
            {"type": "response.created"}, {"type": "error", "code": "server_is_overloaded"}, {"type": "response.failed"}
        ),
        sse({"type": "response.completed", "response": done}),
    )
    stream = connect(upstream.config()).stream("Hi", model="responses/m", on_break="fail")
    assert list(stream.text_stream) == ["ok"]


@pytest.mark.parametrize(
    ("message", "window"),
    [
        ("Range of input length should be [1, 30000]", 30000),
        ("Your input exceeds the context window of this model.", None),
        ("prompt is too long: 213462 tokens > 200000 maximum", 200000),
        ("input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000", 200000),
        ("Input is too long for requested model.", None),
        ("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)", 1048575),
        ("This model's maximum context length is 131072 tokens. However, you have at least 3073 input tokens", 131072),
        ("This model's maximum prompt length is 131072 but the request contains 537812 tokens", 131072),
        ("Please reduce the length of the messages or completion", None),
        ("Prompt contains 40000 tokens, too large for model with 32768 maximum context length", 32768),
        ("Your request exceeded model token limit: 8192 (requested: 9000)", 8192),
        ("invalid params, context window exceeds limit", None),
        ("request (9000 tokens) exceeds the available context size (4096 tokens)", 4096),
        ("tokens to keep from the initial prompt is greater than the context length", None),
    ],
)
def test_overflow_is_recognised_with_its_limit(message, window):
    error = classify_error(400, {"error": {"message": message, "code": "invalid_parameter_error"}})
    assert (type(error), find_window(error)) == (segue.ContextOverflowError, window)


def test_overflow_may_be_a_finish_reason_or_a_users_own_phrase(connect, upstream):
    finish = whole({"choices": [{"message": {"content": ""}, "finish_reason": "model_context_window_exceeded"}]})
    assert type(catch_error(connect, upstream, "zai", finish)) is segue.ContextOverflowError
    upstream.will(fail(400, "输入太长"))
    client = connect(upstream.config(providers={"corp": {"errors": [{"kind": "context_length", "match": "太长"}]}}))
    with pytest.raises(segue.ContextOverflowError):
        client.chat("Hi", model="corp/m")


def test_retry_after_is_read_in_all_its_forms():
    def wait(headers, body=b""):
        return classify_error(429, body, headers=headers).retry_after

    assert wait({"retry-after": "7"}) == 7
    assert wait({"retry-after": "7", "retry-after-ms": "250"}) == 0.25
    assert 58 < wait({"retry-after": email.utils.formatdate(time.time() + 60, usegmt=True)}) <= 60
    assert wait({}, {"error": {"details": [{"retryDelay": "34.4s"}]}}) == 34.4
    assert wait({"retry-after": "soon"}) is wait({"retry-after": "nan"}) is None


def test_rate_limit_headers_give_the_wait_for_one_more_request():
    def headers(unit, left, limit, reset):
        return {
            f"x-ratelimit-{field}-{unit}": v for field, v in (("remaining", left), ("limit", limit), ("reset", reset))
        }

    assert read_pause(headers("requests", "0", "60", "1m0s"), 10) == 1
    assert read_pause(headers("requests", "1", "60", "59s"), 10) == 0
    assert read_pause(headers("tokens", "0", "1000", "500ms"), 100) == pytest.approx(0.05)
    assert read_pause(headers("tokens", "many", "", ""), 100) == 0
