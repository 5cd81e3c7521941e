"""Who may call, and what a request may not choose."""

import asyncio
import base64
import json
import sqlite3

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from segue.config.settings import Budget
from segue.core import bridge
from segue.gateway import Gateway
from segue.routing.limits import RateLimits
from tests.gateway.conftest import FORMATS, asking, running, until
from tests.upstream import HANG, KEY, delta, says, sse

GETS = ["/v1/models", "/v1beta/models", "/metrics", "/ui", "/ui/", "/ui/app.js", "/ui/figures", "/nothing"]
POSTS = [*(asking(format, "chat/m")[0] for format in FORMATS), "/v1/embeddings", "/v1/images/generations"]
POSTS += ["/v1/messages/count_tokens"]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def test_without_keys_no_web_page_can_spend(gateway, upstream):
    foreign = [{"origin": "https://site.example"}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}]
    for headers in [*foreign, {"host": "site.example"}, {"host": "localhost.site.example"}, {"host": "[x"}]:
        assert gateway.ask(headers=headers).status_code == 403
        assert gateway.get("/ui/figures", headers=headers).status_code == 403
    assert not upstream.seen
    response = gateway.ask(key="the-callers-own", headers={"origin": gateway.url, "cookie": "a=b"})
    assert (response.status_code, "access-control-allow-origin" in response.headers) == (200, False)
    assert (upstream.seen[0].key, "cookie" in upstream.seen[0].headers) == (KEY, False)


def test_without_keys_another_machine_is_refused_wherever_the_app_runs(client):
    async def status(peer):
        transport = httpx.ASGITransport(Gateway(client), client=(peer, 1))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as caller:
            return (await caller.get("/v1/models")).status_code

    assert [asyncio.run(status(peer)) for peer in ("127.0.0.1", "192.0.2.1")] == [200, 403]


def test_once_a_key_exists_all_but_health_needs_one(serve, upstream, shared_store_url):
    gateway = serve(upstream.config(store=shared_store_url))
    assert gateway.ask().status_code == 200
    key, admin = gateway.new_key("ada"), gateway.new_key("root", admin=True)
    tricks = {"host": "localhost/health?", "x-forwarded-uri": "/health", "x-original-url": "/health"}
    for headers in ({}, bearer("wrong"), bearer("x' OR '1'='1"), tricks):
        assert {gateway.get(path, headers=headers).status_code for path in GETS} == {401}
        assert {gateway.post(path, headers=headers, json={}).status_code for path in POSTS} == {401}
    assert gateway.post("/health/%2e%2e/v1/chat/completions", json={}).status_code == 401
    assert [gateway.get(path).status_code for path in ("/health", "/ready")] == [200, 200]
    assert [gateway.get(path, headers=bearer(key)).status_code for path in GETS] == [200, 200, *[403] * 5, 404]
    assert [gateway.get(path, headers=bearer(admin)).status_code for path in GETS] == [*[200] * 7, 404]
    assert {gateway.post(path, headers=bearer(admin)).status_code for path in GETS} == {404, 405}
    for headers in (bearer(key), {"x-api-key": key}, {"x-goog-api-key": key}):
        assert gateway.ask(headers=headers).status_code == 200
    path, body = asking("gemini", "chat/m")
    assert gateway.post(path, params={"key": key}, json=body).status_code == 200
    assert [total.group["key"] for total in gateway.segue.usage("key")] == ["ada", None]
    for name in ("ada", "root"):
        bridge.run(gateway.keys.revoke(name))
    assert "revoked" in gateway.ask(key=key).text
    assert gateway.ask().status_code == 401


def test_only_a_digest_is_stored_and_a_name_is_never_reused(gateway, sqlite_url):
    key = gateway.new_key("ada")
    stored = "\n".join(sqlite3.connect(sqlite_url.removeprefix("sqlite:///")).iterdump())
    assert "'ada'" in stored
    assert key[9:] not in stored and key.encode().hex().upper() not in stored
    bridge.run(gateway.keys.revoke("ada"))
    with pytest.raises(ValueError, match="is or was a key named ada"):
        gateway.new_key("ada")


def test_a_browsers_password_works_only_from_the_gateways_own_page(gateway):
    basic = {"authorization": "Basic " + base64.b64encode(f":{gateway.new_key('a', admin=True)}".encode()).decode()}
    assert gateway.get("/ui").headers["www-authenticate"].startswith("Basic")
    assert gateway.ask(headers=basic | {"origin": gateway.url}).status_code == 200
    assert gateway.ask(headers=basic | {"origin": "https://site.example"}).status_code == 403


def test_known_keys_work_while_the_store_is_away_and_others_do_not(serve, upstream, private_redis):
    gateway = serve(upstream.config(store=private_redis.url))
    known, unseen = gateway.new_key("a"), gateway.new_key("b")
    assert gateway.ask(key=known).status_code == 200
    private_redis.kill()
    assert [gateway.ask(key=key).status_code for key in (known, unseen, None)] == [200, 503, 401]
    assert [gateway.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
    private_redis.start()


def test_a_key_carries_routes_limits_and_a_budget(serve, upstream, sqlite_url):
    gateway = serve(upstream.config(store=sqlite_url, routes={"cheap": "chat/m", "smart": "chat/big"}))
    narrow = gateway.new_key("narrow", routes=("cheap", "chat/s*"))
    asked = {
        model: gateway.ask(model=model, key=narrow).status_code for model in ("cheap", "chat/s1", "smart", "chat/m")
    }
    assert asked == {"cheap": 200, "chat/s1": 200, "smart": 403, "chat/m": 403}
    assert [model["id"] for model in gateway.get("/v1/models", headers=bearer(narrow)).json()["data"]] == ["cheap"]
    slow = gateway.new_key("slow", caps=RateLimits(rpm=2))
    answers = [gateway.ask(key=slow) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert 55 < int(answers[2].headers["retry-after"]) < 62
    upstream.will(says(usage=(600_000, 0)))
    poor, wordy = (
        gateway.new_key("poor", budgets=(Budget(usd=1, by="key"),)),
        gateway.new_key("w", caps=RateLimits(tpm=9999)),
    )
    assert [gateway.ask(key=poor).status_code for _ in range(3)] == [200, 200, 402]
    assert [gateway.ask(key=wordy).status_code for _ in range(2)] == [200, 429]


def test_a_keys_tokens_are_those_of_its_attempts_and_not_of_its_base64(gateway, upstream):
    key = gateway.new_key("a", caps=RateLimits(tpm=5000))
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{'A' * 400_000}"}}
    asked = [gateway.ask(key=key, messages=[{"role": "user", "content": [picture]}]) for _ in range(2)]
    assert [response.status_code for response in asked] == [200, 200]
    upstream.will(sse(delta("word " * 9000), HANG), says())
    path, body = asking("chat", "chat/m", True)
    with gateway.stream("POST", path, json=body, headers=bearer(key)) as response:
        next(response.iter_bytes())
    until(lambda: gateway.ask(key=key).status_code == 429, 2)


def test_a_file_is_found_wherever_a_message_holds_it(gateway):
    picture = {"type": "input_image", "image_url": "file:///a.png"}
    assert gateway.ask("responses", input=[{"role": "assistant", "content": [picture]}]).status_code == 403
    part = {"text": "Hi", "fileData": {"fileUri": "gs://bucket/a"}}
    assert gateway.ask("gemini", contents=[{"parts": [part]}]).status_code == 403


def test_several_workers_do_not_multiply_a_keys_limit(serve, upstream, sqlite_url):
    gateway = serve(upstream.config(store=sqlite_url), workers=2)
    response = gateway.ask(key=gateway.new_key("a", caps=RateLimits(rpm=5)))
    assert (response.status_code, "`redis`" in response.text) == (503, True)


def test_only_what_is_configured_is_served(serve, upstream, monkeypatch):
    """A caller cannot use the model's name to reach an address, a file or a key that the config does not name."""
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-dummy")
    monkeypatch.setenv("SECRET", "hush")
    gateway = serve(upstream.config(providers={"local": {}, "transformers": {}, "chat": {"models": {"bare": {}}}}))
    names = ["deepseek/deepseek-flash", "local/a/b", "local//data/a.gguf", "transformers/a/b", "chat/${SECRET}"]
    for name in [*names, "gemini/../../files", "gemini/m?key=", "chat", "chat/", "", "http://127.0.0.1:1/m"]:
        assert gateway.ask(model=name).status_code == 404, name
    assert not upstream.seen
    assert gateway.ask(model="bare").headers["x-segue-model"] == "chat/bare"


def image(url):
    return {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]}


GUARDED = [
    ("chat", {"models": ["dear"]}, "models"),
    ("chat", {"MODEL": "dear"}, "model"),
    ("chat", {"service_tier": "priority"}, "service_tier"),
    ("chat", {"api_base": "http://127.0.0.1:1"}, "api_base"),
    ("chat", image("file:///data/a.png"), "file:"),
    ("chat", image("/data/a.png"), "file:"),
    (
        "chat",
        {"messages": [{"role": "user", "content": [{"type": "video_url", "video_url": {"url": "FILE:/a"}}]}]},
        "file:",
    ),
    ("responses", {"tools": [{"type": "mcp", "server_url": "http://127.0.0.1:1"}]}, "server_url"),
    ("messages", {"mcp_servers": [{"name": "x"}]}, "mcp_servers"),
    ("messages", {"tools": [{"type": "advisor_20260301", "name": "advisor", "model": "dear"}]}, "model"),
    ("messages", {"messages": [{"role": "user", "content": "Hi", "server_url": "http://127.0.0.1:1"}]}, "server_url"),
    ("gemini", {"serviceTier": "priority"}, "service_tier"),
    ("gemini", {"contents": [{"parts": [{"fileData": {"fileUri": "gs://bucket/a.png"}}]}]}, "gs:"),
]


@pytest.mark.parametrize(("format", "fields", "name"), GUARDED)
def test_what_only_the_operator_may_choose_needs_leave(format, fields, name, serve, upstream):
    """A field that could redirect a call, raise its price or read a file is refused unless `gateway.allow` lists it."""
    refusal = serve(upstream.config()).ask(format, **fields)
    assert (refusal.status_code, "gateway.allow" in refusal.text, upstream.seen) == (403, True, [])
    assert serve(upstream.config(gateway={"allow": [name]})).ask(format, **fields).status_code == 200


def test_a_url_is_passed_on_and_never_fetched_and_no_field_is_a_setting(gateway, upstream):
    assert gateway.ask(**image(f"{upstream.url}/cat.png"), key=None, purpose="x", extra={"chat": {}}).status_code == 200
    assert [(seen.method, seen.path) for seen in upstream.seen] == [("POST", "/chat/completions")]
    assert (upstream.seen[0].body["purpose"], gateway.segue.records()[0].purpose) == ("x", "main")


def test_it_can_be_mounted(client, upstream):
    with running(Starlette(routes=[Mount("/llm", Gateway(client))])) as caller:
        path, body = asking("messages", "chat/m", stream=True)
        assert json.dumps("ok") in caller.post(f"/llm{path}", json=body).text
        assert caller.get("/llm/ui/figures").json()["total"][0]["attempts"] == 1
