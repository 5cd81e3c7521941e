"""Names and windows from a server's own list."""

import json
import subprocess
import sys

import pytest

import segue
from segue.calls import discovery
from segue.core import bridge
from tests.upstream import HANG, KEY, Response, fail, says, whole


def serves(listing):
    return lambda seen: listing if seen.method == "GET" else says()


def window(client):
    return client.runtime.snapshot.router.routes.list_targets()[0].model.facts.window


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setattr(discovery, "_FIRST_WAIT", 10)  # A busy machine must not decide these tests.


@pytest.mark.parametrize(
    ("provider", "path", "row", "expected"),
    [
        ({"like": "vllm"}, "/v1/models", {"max_model_len": 4096}, 4096),
        ({"like": "vllm", "models": {"m": {"window": 99_000}}}, "/v1/models", {"max_model_len": 4096}, 99_000),
        ({"like": "llamacpp"}, "/v1/models", {"meta": {"n_ctx_train": 32768}}, None),
        ({"like": "lmstudio"}, "/api/v0/models", {"state": "loaded", "loaded_context_length": 4096}, 4096),
        ({"like": "lmstudio"}, "/api/v0/models", {"state": "not-loaded", "max_context_length": 32768}, None),
        ({"like": "transformers"}, "/v1/models", {}, None),
        ({"discover": True}, "/v1/models", {"context_length": 4096}, 4096),
        ({}, None, {"context_length": 4096}, None),
    ],
)
def test_a_window_is_asked_for_once(provider, path, row, expected, upstream, connect):
    upstream.will(serves(whole({"data": [{"id": "other", "max_model_len": 7}, {"id": "m"} | row]})))
    client = connect(providers={"own": provider | {"base_url": f"{upstream.url}/v1"}})
    assert [reply.text for _, reply in client.batch(["Hello"] * 4, model="own/m")] == ["ok"] * 4
    assert [seen.path for seen in upstream.seen if seen.method == "GET"] == [path] * bool(path)
    assert window(client) == expected


@pytest.mark.parametrize(
    "listing",
    [fail(404), fail(401), fail(500), whole({"data": [1]}), whole("x"), Response([b"<html>"]), Response([HANG])],
)
def test_a_list_that_fails_costs_no_call(listing, upstream, connect, monkeypatch):
    monkeypatch.setattr(discovery, "_FIRST_WAIT", 0.1)
    upstream.will(serves(listing))
    client = connect(providers={"vllm": {"base_url": upstream.url}})
    assert [len(client.chat("Hello", model="vllm/m").attempts) for _ in range(3)] == [1, 1, 1]
    assert sum(seen.method == "GET" for seen in upstream.seen) <= 1


def test_an_expired_list_is_read_again(upstream, connect, monkeypatch):
    monkeypatch.setattr(discovery, "EXPIRY", 0)
    client = connect(providers={"vllm": {"base_url": upstream.url}})
    for size in (4096, 8192):
        upstream.will(serves(whole({"data": [{"id": "m", "max_model_len": size}]})))
        client.chat("Hello", model="vllm/m")
        (lookups,) = client.runtime.preparer._discoveries.values()
        lookups._lookup.result(10)
        assert window(client) == size


def test_a_real_llama_cpp_tells_its_window(embedded, connect):
    client = connect(providers={"llamacpp": {"base_url": f"{embedded.url}/v1", "api_key": embedded.key}})
    client.chat("Hello", model="llamacpp/any", max_tokens=1)
    assert window(client) == embedded.window


def test_every_page_is_read_and_no_key_is_shown(upstream, client):
    first = {"models": [{"name": "models/a", "inputTokenLimit": 9}], "nextPageToken": "next"}
    upstream.will(whole(first), whole({"models": [{"name": "models/b"}]}), fail(401, f"{KEY} is wrong"))
    assert bridge.run(discovery.fetch_live_models(client.runtime.pools, client.runtime.snapshot, "gemini")) == {
        "a": {"window": 9},
        "b": {},
    }
    assert upstream.seen[1].path == "/v1beta/models?pageToken=next"
    with pytest.raises(segue.AuthError, match=r"\*\*\* is wrong"):
        bridge.run(discovery.fetch_live_models(client.runtime.pools, client.runtime.snapshot, "gemini"))


def test_the_command_shows_live_models_beside_the_catalogue(upstream, tmp_path):
    upstream.will(whole({"data": [{"id": "served", "max_model_len": 4096}]}))
    vllm = {"base_url": upstream.url, "models": {"listed": {}}}
    (tmp_path / "c.yaml").write_text(json.dumps({"providers": {"vllm": vllm}, "store": "memory://"}))
    command = [sys.executable, "-m", "segue", "--config", tmp_path / "c.yaml", "models", "--live", "vllm/"]
    listed, served = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()[1:]
    assert served.split()[:2] == ["vllm/served", "4k"] and "(live)" in served and "(live)" not in listed
