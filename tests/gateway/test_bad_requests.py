"""Malformed and oversized requests get a 4xx that names the cause."""

import contextlib
import copy
import json
import random
import socket

import pytest

from tests.gateway.conftest import FORMATS, HELLO, asking, until
from tests.gateway.test_coding_agents import TOOLS
from tests.gateway.test_streams import opened
from tests.upstream import HANG, Response, says

SCHEMA = {"type": "object", "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"anyOf": [{"type": "string"}]}}}
FUNCTION = {"name": "f", "description": "d", "parameters": SCHEMA}
PICTURE = "data:image/png;base64,AAAA"
FULL = {
    "chat": {
        "messages": [
            {"role": "developer", "content": "s"},
            {
                "role": "user",
                "content": [{"type": "text", "text": "a"}, {"type": "image_url", "image_url": {"url": PICTURE}}],
            },
            {
                "role": "assistant",
                "reasoning_details": [{"data": "x"}],
                "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": "{}"}}],
            },
            {"role": "tool", "tool_call_id": "a", "content": "r"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}},
        "stream_options": {"include_usage": True},
        "reasoning": {"max_tokens": 5},
        "max_tokens": 5,
        "stop": ["x"],
        "temperature": 1,
        "user": "u",
    },
    "responses": {
        "input": [
            {"role": "user", "content": [{"type": "input_file", "file_data": PICTURE, "filename": "a"}]},
            {"type": "reasoning", "id": "rs", "summary": [{"text": "t"}], "encrypted_content": "sealed"},
            {"type": "custom_tool_call", "call_id": "a", "name": "apply_patch", "input": "p"},
            {"type": "custom_tool_call_output", "call_id": "a", "output": "r"},
        ],
        "tools": TOOLS,
        "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "instructions": "s",
        "reasoning": {"effort": "low"},
        "include": ["x"],
        "tool_choice": "auto",
        "store": False,
    },
    "messages": {
        "system": [{"type": "text", "text": "s"}],
        "messages": [
            {"role": "user", "content": [{"type": "image", "source": {"type": "url", "url": "https://a.example/a"}}]},
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "t", "signature": "s"},
                    {"type": "tool_use", "id": "a", "name": "f", "input": {}},
                ],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "r"}]}],
            },
        ],
        "tools": [{"name": "f", "input_schema": SCHEMA}],
        "thinking": {"type": "enabled", "budget_tokens": 2000},
        "tool_choice": {"type": "any"},
        "max_tokens": 3000,
        "metadata": {"user_id": "u"},
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "s"}]},
        "contents": [
            {"role": "user", "parts": [{"text": "a"}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]},
            {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}, "thoughtSignature": "s"}]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"output": "r"}}}]},
        ],
        "tools": [{"functionDeclarations": [FUNCTION]}],
        "toolConfig": {"functionCallingConfig": {"mode": "ANY", "allowedFunctionNames": ["f"]}},
        "generationConfig": {
            "thinkingConfig": {"thinkingBudget": 5},
            "responseMimeType": "application/json",
            "topP": 1,
        },
    },
}
OTHERS = {
    "/v1/embeddings": {"model": "chat/m", "input": ["a"], "dimensions": 2, "encoding_format": "base64", "user": "u"},
    "/v1/images/generations": {"model": "chat/m", "prompt": "a", "n": 1, "size": "1x1", "response_format": "url"},
}
ROUNDS = 600
ODD = [None, True, -1, 10**30, 1e300, "", "x\0", "segue1AA!", [], [None], [[1]], {}, {"type": []}, {"a": {"b": 1}}, ...]


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def damaged(body, rng):
    body = copy.deepcopy(body)
    holder, key = rng.choice(list(places(body)))
    holder[key] = rng.choice(ODD)
    if holder[key] is ...:
        del holder[key]
    return body


@pytest.mark.parametrize("format", [*FORMATS, *OTHERS])
def test_no_damage_to_a_request_gives_a_500(format, serve, upstream, sqlite_url):
    providers = {
        name: {"models": {"listed": {"window": 9000, "structured": True}}}
        for name in ("chat", "claude", "gemini", "responses")
    }
    routes = {"fit": {"model": "chat/listed", "fit": True}}
    gateway = serve(
        upstream.config(
            providers=providers, routes=routes, store=sqlite_url, retry={"attempts": 1}, health={"failures": 10**6}
        )
    )
    rng, statuses = random.Random(format), set()
    for n in range(ROUNDS):
        model = rng.choice([f"{provider}/{name}" for provider in providers for name in ("m", "listed")] + ["fit"] * 2)
        path, body = (format, OTHERS[format]) if format in OTHERS else asking(format, model, n % 2 == 0, **FULL[format])
        headers = {"x-segue-session": str(n // 20)} if n % 5 == 0 else {}
        response = gateway.post(path, json=(body := damaged(body, rng)), headers=headers)
        assert response.status_code != 500 and "gateway failed" not in response.text, (model, body)
        statuses.add(response.status_code)
        upstream.seen.clear()
    assert 400 in statuses and len(statuses) > 1


@pytest.mark.parametrize("format", FORMATS)
def test_what_is_wrong_is_named(format, gateway):
    path, body = asking(format, "chat/m")
    deep = json.dumps(body)[:-1] + ', "x": ' + "[" * 200 + "]" * 200 + "}"
    cases = {
        b"": "malformed",
        b"[]": "malformed",
        b'{"model": "\xff"}': "malformed",
        b'{"model": "chat/m"}': "lacks the field",
        deep: "nested more than 128",
        "{" + '"x": ' + "[" * 100_000: "nested more than 128",
        json.dumps(body | {"x": [[]] * 400_000}): "more than 300,000",
    }
    for data, cause in cases.items():
        response = gateway.post(path, content=data)
        assert (response.status_code, cause in response.json()["error"]["message"]) == (400, True), response.text
    assert gateway.post(path, content=json.dumps(body, indent=2).encode("utf-8-sig")).status_code == 200
    assert gateway.post(path, json=body, headers={"content-encoding": "gzip"}).status_code == 415


def test_what_cannot_be_honoured_is_refused(gateway, upstream):
    assert "n must be 1" in gateway.ask(n=2).text
    assert "without custom tools" in gateway.ask(tools=[{"type": "custom", "custom": {"name": "f"}}]).text
    assert "no messages" in gateway.ask(messages=[]).text
    assert "only a provider of openai-responses holds" in gateway.ask("responses", conversation="conv_1").text
    broken = [*HELLO, {"role": "assistant", "content": "a", "reasoning_details": [{"data": "segue1AAxyz"}]}, *HELLO]
    assert "is damaged" in gateway.ask(messages=broken).text
    assert not upstream.seen


def test_bodies_and_queues_are_capped(serve, upstream):
    gateway = serve(upstream.config(gateway={"max_body": 1, "max_requests": 1}))
    assert gateway.ask(text="x" * 2**20).status_code == 413
    assert gateway.post("/v1/messages", content=iter([b" " * 2**19] * 3)).json()["error"]["type"] == "request_too_large"
    upstream.will(Response([], delay=HANG), says())
    with opened(gateway, *asking("chat", "chat/m")):
        until(lambda: upstream.seen)
        assert (gateway.ask().status_code, gateway.get("/health").status_code) == (429, 200)
    until(lambda: gateway.ask().status_code == 200)


def test_bodies_count_as_they_come_and_one_that_never_begins_is_given_up(serve, upstream, monkeypatch):
    monkeypatch.setattr("segue.gateway.exchange._UPLOAD_TIMEOUT", 0.5)
    gateway = serve(upstream.config(gateway={"max_body": 1}))
    with contextlib.ExitStack() as stack:

        def begun(rest):
            connection = stack.enter_context(socket.create_connection(("127.0.0.1", gateway.base_url.port), 5))
            connection.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\n" + rest)
            return connection

        idle = [begun(b"content-length: 1048576\r\n\r\n") for _ in range(16)]
        assert gateway.ask().status_code == 200
        assert {connection.recv(12)[9:] for connection in idle} == {b"408"}
        chunked = [begun(b"transfer-encoding: chunked\r\n\r\n100000\r\n" + b" " * 2**20) for _ in range(17)]
        assert b"429" in {connection.recv(12)[9:] for connection in chunked}
    assert gateway.ask().status_code == 200
