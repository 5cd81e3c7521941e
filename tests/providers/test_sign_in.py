"""Vertex and Azure. Every credential is a dummy, given outright, and every address is loopback."""

import json
import threading
from urllib.parse import parse_qs

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.oauth2.credentials import Credentials

import segue
from tests.upstream import Upstream, fail, sse, whole

GEMINI = whole({"candidates": [{"content": {"parts": [{"text": "ok"}]}, "finishReason": "STOP"}]})
RESPONSES = whole(
    {"status": "completed", "output": [{"type": "message", "content": [{"type": "output_text", "text": "ok"}]}]}
)


@pytest.fixture
def issuer():
    with Upstream(whole({"access_token": "token-one", "expires_in": 3600})) as server:
        yield server


def user(issuer):
    return Credentials(None, "refresh", token_uri=issuer.url, client_id="id", client_secret="s", quota_project_id="q")


@pytest.fixture
def vertex(upstream, connect):
    upstream.will(GEMINI)
    return lambda **cloud: connect(
        providers={"vertex": {"base_url": upstream.url, "cloud": cloud}}, retry={"attempts": 1}
    )


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_key_file_gives_the_project_and_one_token_for_many_calls(vertex, upstream, issuer, tmp_path, monkeypatch):
    monkeypatch.delenv("GOOGLE_CLOUD_PROJECT", raising=False)
    pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    key = {"private_key": rsa.generate_private_key(65537, 2048).private_bytes(*pem).decode(), "project_id": "mine"}
    account = {"type": "service_account", "client_email": "a@example.com", "token_uri": issuer.url}
    (tmp_path / "key.json").write_text(json.dumps(key | account))
    client = vertex(credentials=tmp_path / "key.json", location="us-east5")
    assert [reply.text for _, reply in client.batch(["Hello"] * 8, model="vertex/gemini-3.8-flash")] == ["ok"] * 8
    path = "/v1beta1/projects/mine/locations/us-east5/publishers/google/models/gemini-3.8-flash:generateContent"
    assert {(seen.path, seen.key) for seen in upstream.seen} == {(path, "token-one")}
    assert [b"assertion" in parse_qs(seen.raw) for seen in issuer.seen] == [True]


def test_a_token_near_its_end_is_renewed_off_the_event_loop(vertex, upstream, issuer):
    issuer.will(whole({"access_token": "token-old", "expires_in": 10}), issuer.script[0])
    credentials, threads = user(issuer), []
    refresh = credentials.refresh
    credentials.refresh = lambda request: (threads.append(threading.current_thread().name), refresh(request))
    client = vertex(credentials=credentials, project="p")
    for _ in range(3):
        client.chat("Hello", model="vertex/gemini-3.8-flash")
    assert [seen.key for seen in upstream.seen] == ["token-old", "token-one", "token-one"]
    assert upstream.seen[0].headers["x-goog-user-project"] == "q"
    assert [name.startswith("asyncio_") for name in threads] == [True, True]


def test_credentials_that_are_refused_or_missing_say_so(vertex, upstream, issuer, tmp_path):
    issuer.will(whole({"error": "invalid_grant", "error_description": "Revoked"}, 400))
    with pytest.raises(segue.AuthError, match="invalid_grant"):
        vertex(credentials=user(issuer), project="p").chat("Hello", model="vertex")
    with pytest.warns(DeprecationWarning), pytest.raises(segue.ConfigError, match="absent"):
        vertex(credentials=tmp_path / "absent.json", project="p").chat("Hello", model="vertex")
    assert not upstream.seen


def test_claude_on_vertex_has_its_own_address_and_body(vertex, upstream):
    block = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "ok"}}
    upstream.will(sse(block, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}}))
    client = vertex(token=lambda: "token-one", project="p", location="global")
    with client.stream("Hello", model="vertex/claude-haiku-4-5@20251001", reasoning="low") as stream:
        assert list(stream.text_stream) == ["ok"]
    seen = upstream.seen[0]
    assert (
        seen.path
        == "/v1/projects/p/locations/global/publishers/anthropic/models/claude-haiku-4-5@20251001:streamRawPredict"
    )
    assert seen.body["anthropic_version"] == "vertex-2023-10-16" and "model" not in seen.body
    assert seen.body["thinking"] == {"type": "enabled", "budget_tokens": 2048} and seen.key == "token-one"


def test_vertex_embeds(vertex, upstream):
    upstream.will(whole({"embeddings": [{"values": [1, 2]}]}))
    made = vertex(token=lambda: "token-one", project="p").embed("Hello", dimensions=2)
    assert (made.vectors, made.model) == ([[1, 2]], "vertex/gemini-embedding-2")
    assert upstream.seen[0].body["requests"][0]["embedContentConfig"]["outputDimensionality"] == 2


@pytest.mark.parametrize(
    ("location", "host"), [("global", "aiplatform"), ("eu", "aiplatform.eu.rep"), ("us-east5", "us-east5-aiplatform")]
)
def test_the_location_makes_the_address(location, host, connect):
    cloud = {"project": "p", "location": location, "token": lambda: "unused"}
    (target,) = connect(
        providers={"vertex": {"cloud": cloud}}, routes={"r": "vertex"}
    ).runtime.snapshot.router.routes.list_targets()
    assert target.endpoint.base_url == f"https://{host}.googleapis.com/v1/projects/p/locations/{location}"


async def later():
    return "token-two"


def test_azure_takes_a_key_or_a_token_function(upstream, connect, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "the-key")
    upstream.will(RESPONSES)
    for token in (None, lambda: "token-one", later):
        connect(providers={"azure": {"base_url": upstream.url, "cloud": {"token": token}}}).chat(
            "Hi", model="azure/mine"
        )
    sent = [(seen.headers.get("api-key"), seen.key) for seen in upstream.seen]
    assert sent == [("the-key", ""), (None, "token-one"), (None, "token-two")]


@pytest.mark.parametrize(
    ("token", "error"),
    [
        (lambda: "token-canary", segue.AuthError),
        (lambda: 1 / 0, segue.AuthError),
        (lambda: "token-canary\nx", segue.ConfigError),
        ("token-canary", segue.ConfigError),
    ],
)
def test_a_bad_token_is_an_error_that_does_not_show_it(token, error, upstream, connect):
    upstream.will(fail(401, "token-canary has expired"))
    client = connect(providers={"azure": {"base_url": upstream.url, "cloud": {"token": token}}})
    with pytest.raises(error) as caught:
        client.chat("Hi", model="azure/mine")
    assert "canary" not in f"{caught.value} {caught.value.attempts} {client.config!r}"
