"""Paths and methods that the gateway does not serve are refused in the caller's format, and never redirected."""

import subprocess
import sys

import pytest

from segue.gateway.access.key_limits import estimate_body_tokens
from tests.gateway.conftest import FORMATS
from tests.upstream import call, says


@pytest.mark.parametrize(
    ("method", "path", "status", "wording"),
    [
        ("POST", "/v1/chat/completions/", 404, "no such endpoint"),
        ("GET", "/health/", 404, "no such endpoint"),
        ("GET", "/v1/models/", 404, "no such endpoint"),
        ("POST", "/v1beta/models/:generateContent", 404, "no such endpoint"),
        ("POST", "/v1beta/models/chat/m:embedContent", 404, "no such endpoint"),
        ("GET", "/v1/messages", 405, '{"type":"error"'),
        ("GET", "/v1alpha/models/chat/m:countTokens", 405, "INVALID_ARGUMENT"),
        ("DELETE", "/v1/models", 405, "takes GET"),
        ("GET", "/v1/models/nothing", 404, "model_not_found"),
        ("GET", "/v1/models/nothing?key=k", 404, "NOT_FOUND"),
        ("GET", "/v1beta/models/chat/m", 200, '"models/chat/m"'),
        ("HEAD", "/health", 200, ""),
    ],
)
def test_each_path_and_method_gets_its_own_answer(method, path, status, wording, gateway):
    response = gateway.request(method, path)
    assert (response.status_code, wording in response.text) == (status, True), response.text


def test_a_caller_of_gemini_is_told_of_a_broken_call_in_googles_words(gateway, upstream):
    upstream.will(says("", call("write", '{"path": "a')))
    assert gateway.ask("gemini").json()["candidates"][0]["finishReason"] == "MALFORMED_FUNCTION_CALL"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_a_request_that_is_worked_on_in_a_thread_arrives_whole(format, stream, gateway, upstream):
    text = 'Grüße, "world" 🙂\n' * 100_000
    assert '"ok"' in gateway.ask(format, stream=stream, text=text).text
    assert upstream.seen[0].body["messages"][0]["content"] == text


def test_base64_does_not_count_against_a_keys_tokens():
    assert estimate_body_tokens(b"word " * 80 + b"A" * 1000 + b"    " + b"b+/" * 400) == 101
    assert estimate_body_tokens(b"A" * 996) == 249


def test_the_commands_for_keys_and_serving_load_without_starlette():
    program = "import sys, segue.gateway.keys, segue.gateway.server; assert 'starlette' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)
