"""Within one format nothing is lost; across formats, what is lost is reported."""

import base64
import json

import openai
import pytest

from tests.conftest import recordings
from tests.endpoints import PNG
from tests.gateway.conftest import FORMATS, HELLO
from tests.upstream import Response, call, fail, says, whole

PATHS = {"openai-chat": "chat/completions", "openai-responses": "responses", "anthropic-messages": "messages"}
LISTED = ("openai", "anthropic", "gemini", "deepseek", "mistral", "groq", "xai", "openrouter", "cerebras")
SPELLINGS = {"content": "text", "input": "text", "reasoningcontent": "reasoning", "maxcompletiontokens": "maxtokens"}
SPELLINGS["any"] = "required"
NOVEL = {
    "openai-chat": ['"system_fingerprint"', '"url_citation"', '"search_results"', '"logprobs"'],
    "openai-responses": ['"url_citation"', '"service_tier"'],
    "anthropic-messages": ['"container"', '"web_search_requests"', '"context_management"'],
    "gemini": ['"groundingMetadata"', '"avgLogprobs"', '"promptTokensDetails"'],
}
ALLOWED = (
    "model models provider route prompt service_tier speed inference_geo mcp_servers server_url connector_id".split()
)
ALLOWED += ["plugins", "headers", "gs:"]


def leaves(value, name=""):
    """Each value that says something, with the name of its field."""
    if name == "arguments" and isinstance(value, str):
        value = json.loads(value or "{}")
    if isinstance(value, dict):
        return [leaf for key, inner in value.items() for leaf in leaves(inner, key)]
    if isinstance(value, list):
        return [leaf for inner in value for leaf in leaves(inner, name)]
    name = name.replace("_", "").lower()
    return [] if value in (None, "", False) else [(SPELLINGS.get(name, name), SPELLINGS.get(value, value))]


def lost(sent, received):
    """What is missing. A text may have been joined to its neighbour, and an empty turn left out."""
    found = leaves(received)
    texts = "\0".join(str(value) for name, value in found if name == "text")
    missing = [
        leaf for leaf in leaves(sent) if leaf not in found and leaf not in (("type", "text"), ("includeusage", True))
    ]
    return [(name, value) for name, value in missing if name != "role" and not (name == "text" and value in texts)]


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("api", [*PATHS, "gemini"])
def test_every_recorded_request_passes_in_its_own_format(api, listed, upstream, serve):
    providers = {name: {"api": api} for name in ("p", *LISTED)}
    gateway = serve(upstream.config(providers=providers, retry={"attempts": 1}, gateway={"allow": ALLOWED}))
    records = [r for r in recordings(api) if (r["request"] or {}).get("body") and "error" not in r["expect"]]
    refused, wrong = {}, {}
    for record in records:
        upstream.will(Response([record["body"].encode()], 200, record["headers"]))
        provider = record["provider"].replace("google", api)
        model = f"{provider}/{record['model']}" if listed and provider in LISTED else "p/m"
        body = {name: value for name, value in record["request"]["body"].items() if name != "model"}
        if api == "gemini":
            action = "streamGenerateContent?alt=sse" if record["stream"] else "generateContent"
            response = gateway.post(f"/v1beta/models/{model}:{action}", json=body)
        else:
            response = gateway.post(f"/v1/{PATHS[api]}", json=body | {"model": model})
        if response.status_code != 200:
            refused[record["id"]] = response.text[:200]
            continue
        missing = lost(body, upstream.seen[-1].body)
        if "call_id: rewrote" in response.headers.get("x-segue-changes", ""):
            missing = [leaf for leaf in missing if leaf[0] != "callid"]
        if missing:
            wrong[record["id"]] = str(missing)[:150], response.headers.get("x-segue-changes")
    assert wrong == {}
    assert len(refused) <= 0.02 * len(records) > 3
    assert all("`background` is not served" in text for text in refused.values())


def changes(response):
    return json.loads(response.headers.get("x-segue-changes", "[]"))


CLAUDE = whole({"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn", "usage": {"input_tokens": 9}})


def test_unknown_fields_pass_in_their_format_and_are_reported_in_another(gateway, upstream):
    same = gateway.ask(seed=7, brand_new={"x": 1})
    assert (upstream.seen[0].body["seed"], upstream.seen[0].body["brand_new"], changes(same)) == (7, {"x": 1}, [])
    upstream.will(CLAUDE)
    other = gateway.ask(model="claude/m", seed=7, **{"新\r\nx: y": 1})
    assert other.json()["choices"][0]["message"]["content"] == "ok"
    assert changes(other) == ["field: left out seed", "field: left out 新\r\nx: y"]
    assert "seed" not in upstream.seen[1].body


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_headers_give_the_model_the_attempts_and_the_changes(format, stream, serve, upstream):
    gateway = serve(upstream.config(routes={"r": {"model": "claude/down", "fallbacks": ["chat/m"]}}))
    upstream.will(fail(500), says("Hi there"))
    response = gateway.ask(format, "r", stream)
    assert (response.headers["x-segue-model"], response.headers["x-segue-attempts"]) == ("chat/m", "2")
    assert "fallback: chat/m stood in as a fallback of r" in changes(response)
    assert "Hi there" in response.text
    assert stream or float(response.headers["x-segue-cost"]) == 20e-6


@pytest.mark.parametrize(
    ("format", "wording"),
    [("chat", "context_length_exceeded"), ("messages", "prompt is too long"), ("gemini", "input token count exceeds")],
)
def test_overflow_comes_in_the_callers_own_wording(format, wording, gateway, upstream):
    upstream.will(fail(400, "Range of input length should be [1, 30000]"))
    response = gateway.ask(format)
    assert (response.status_code, response.headers["x-should-retry"]) == (400, "false")
    assert wording in response.text


def test_a_providers_refusal_of_the_operators_key_is_not_blamed_on_the_caller(gateway, upstream):
    upstream.will(fail(401, "Bad key sk-canary-0123456789"))
    response = gateway.ask("messages")
    assert (response.status_code, response.json()["error"]["type"]) == (502, "api_error")
    assert "canary" not in response.text
    upstream.will(fail(429, retry_after=3000))
    assert gateway.ask(model="responses/m").headers["retry-after"] == "3000"


@pytest.mark.parametrize("format", FORMATS)
def test_an_image_reaches_a_model_of_another_format(format, gateway, upstream):
    data = base64.b64encode(PNG).decode()
    url, source = f"data:image/png;base64,{data}", {"type": "base64", "media_type": "image/png", "data": data}
    fields = {
        "chat": {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]},
        "responses": {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]},
        "messages": {"messages": [{"role": "user", "content": [{"type": "image", "source": source}]}]},
        "gemini": {"contents": [{"parts": [{"inline_data": {"mime_type": "image/png", "data": data}}]}]},
    }
    upstream.will(CLAUDE)
    assert gateway.ask(format, "claude/m", **fields[format]).status_code == 200
    assert upstream.seen[0].body["messages"][0]["content"] == [{"type": "image", "source": source}]


@pytest.mark.parametrize(("format", "told"), [("messages", "max_tokens"), ("gemini", "MAX_TOKENS")])
def test_a_cut_call_is_never_handed_over_as_whole(format, told, gateway, upstream):
    upstream.will(says("", call("write", '{"path": "a'), finish="length"))
    text = gateway.ask(format).text
    assert told in text
    assert "write" not in text


def test_embeddings_and_pictures_through_the_sdk(gateway, upstream):
    sdk = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="none")
    upstream.will(whole({"data": [{"index": 0, "embedding": [0.5, -2]}], "usage": {"prompt_tokens": 3}}))
    made = sdk.embeddings.create(model="chat/e", input=["Hi"], user="ada")
    assert (made.data[0].embedding, made.usage.prompt_tokens, upstream.seen[0].body["user"]) == ([0.5, -2], 3, "ada")
    upstream.will(whole({"data": [{"b64_json": base64.b64encode(PNG).decode()}]}))
    drawn = sdk.images.generate(model="chat/i", prompt="A cat", quality="low")
    assert (base64.b64decode(drawn.data[0].b64_json), upstream.seen[1].body["quality"]) == (PNG, "low")
    part = {"inlineData": {"mimeType": "image/png", "data": base64.b64encode(PNG).decode()}}
    upstream.will(whole({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}))
    other = sdk.images.with_raw_response.generate(model="gemini/i", prompt="A cat", quality="low")
    assert changes(other) == ["field: left out quality"]
    upstream.will(fail(400, "Not allowed", "moderation_blocked"))
    with pytest.raises(openai.BadRequestError, match="Not allowed"):
        sdk.images.generate(model="chat/i", prompt="A cat")


def test_a_route_can_fit(serve, upstream):
    routes = {"small": {"model": "chat/m", "fit": True}}
    gateway = serve(upstream.config(routes=routes, providers={"chat": {"models": {"m": {"window": 2000}}}}))
    talk = [
        {"role": role, "content": f"Turn {n} " + "words " * 50} for n in range(200) for role in ("user", "assistant")
    ]
    talk[2]["content"] = "The door code is 4711."
    response = gateway.ask(model="small", messages=[*talk, {"role": "user", "content": "What is the door code?"}])
    assert (b"4711" in upstream.seen[0].raw, len(upstream.seen[0].raw) < 9000) == (True, True)
    assert any(change.startswith("fit:") for change in changes(response))


def test_long_changes_are_cut_to_fit_their_header(gateway, upstream):
    upstream.will(whole({"output": []}))
    assert changes(gateway.ask(model="responses/m", stop=["🙂" * 300])) == ["and more"]


def test_the_chunks_that_geminis_sdk_keeps_go_back_as_one_text(gateway, upstream):
    upstream.will(CLAUDE)
    user = {"role": "user", "parts": [{"text": "Hi"}]}
    chunks = [{"role": "model", "parts": [{"text": text}]} for text in ("Hel", "lo", " ", "there", "")]
    gateway.ask("gemini", "claude/m", contents=[user, *chunks, user])
    assert upstream.seen[0].body["messages"][1]["content"] == [{"type": "text", "text": "Hello there"}]


def test_a_call_of_geminis_has_an_id_only_if_gemini_gave_one(gateway, upstream):
    parts = [{"functionCall": {"name": "f", "args": {}}}, {"functionCall": {"name": "f", "args": {}, "id": "a"}}]
    upstream.will(whole({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}))
    assert gateway.ask("gemini", "gemini/m").json()["candidates"][0]["content"]["parts"] == parts


def test_a_caller_of_messages_learns_why_the_model_stopped(gateway, upstream):
    upstream.will(whole({"content": [], "stop_reason": "stop_sequence", "stop_sequence": "END"}))
    assert gateway.ask("messages", "claude/m", stop_sequences=["END"]).json()["stop_sequence"] == "END"
    upstream.will(whole({"content": [{"type": "tool_use", "id": "a", "name": "f"}], "stop_reason": "end_turn"}))
    assert gateway.ask("messages", "claude/m").json()["stop_reason"] == "tool_use"


def test_the_fields_beside_a_turns_content_pass_or_are_reported(serve, upstream):
    gateway = serve(upstream.config(providers={"claude": {"defaults": {"system": "anywhere"}}}))
    upstream.will(CLAUDE, says())
    turns = [*HELLO, {"role": "system", "content": "Be brief.", "clear_at": "next_user_message"}]
    assert changes(gateway.ask("messages", "claude/m", messages=turns)) == []
    assert upstream.seen[0].body["messages"][1]["clear_at"] == "next_user_message"
    assert "field: left out clear_at" in changes(gateway.ask("messages", messages=turns))


@pytest.mark.parametrize("api", [*PATHS, "gemini"])
def test_a_replys_unknown_fields_reach_a_caller_of_its_format(api, upstream, serve):
    gateway = serve(upstream.config(providers={"p": {"api": api}}, retry={"attempts": 1}))
    format, handed = dict(zip([*PATHS, "gemini"], FORMATS, strict=True))[api], set()
    for record in recordings(api):
        if "error" not in record["expect"]:
            upstream.will(Response([record["body"].encode()], 200, record["headers"]))
            response = gateway.ask(format, "p/m", record["stream"])
            assert response.status_code == 200 and "gateway failed" not in response.text, record["id"]
            handed |= {name for name in NOVEL[api] if name in response.text}
            for name in () if record["stream"] else NOVEL[api]:
                assert name in response.text or name not in record["body"], (record["id"], name)
    assert handed == set(NOVEL[api])
