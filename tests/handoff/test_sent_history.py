"""The repairs without which a provider refuses a history, seen in the request body. Only public names are used."""

import re

import pytest

from segue import Message, ToolCall, ToolResult
from tests.endpoints import refusals
from tests.upstream import says, whole

CLAUDE = "claude-sonnet-5-6"
SIGNATURE = "U2lnbmVkQnlUaGVGaXJzdA=="


def claude_answer(signature):
    thinking = {"type": "thinking", "thinking": "A private thought.", "signature": signature}
    return whole({"content": [thinking, {"type": "text", "text": "First answer."}], "stop_reason": "end_turn"})


def responses_answer(signature):
    summary = [{"type": "summary_text", "text": "A private thought."}]
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature}
    message = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "First answer."}]}
    return whole({"status": "completed", "output": [reasoning, message]})


def gemini_answer(signature):
    parts = [{"text": "A private thought.", "thought": True}, {"text": "First answer.", "thoughtSignature": signature}]
    return whole({"candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}]})


ANSWERS = {"anthropic": claude_answer, "openai": responses_answer, "gemini": gemini_answer}
MODELS = {"anthropic": CLAUDE, "openai": "gpt-6.2-sol", "gemini": "gemini-3.8-flash"}

every_signer = pytest.mark.parametrize("provider", MODELS)
every_move = pytest.mark.parametrize(
    ("first", "second", "goes_back"),
    [
        ("key-a", "key-a", True),
        ("key-a", "key-a-again", True),
        ("key-a", "key-b", False),
        ("key-a", "other-entry", False),
        ("team-key-a", "team-key-b", True),
        ("team-key-a", "other-team", False),
    ],
)


def accounts_config(provider, url):
    """A route for each way to reach one model. `other-entry` has the same key under another provider entry."""

    def route(key, entry=provider, **settings):
        return {"instances": [{"model": f"{entry}/{MODELS[provider]}", "api_key": key, **settings}]}

    routes = {
        "key-a": route("dummy-a"),
        "key-a-again": route("dummy-a"),
        "key-b": route("dummy-b"),
        "other-entry": route("dummy-a", entry="relay"),
        "team-key-a": route("dummy-a", account="team"),
        "team-key-b": route("dummy-b", account="team"),
        "other-team": route("dummy-c", account="other"),
    }
    address = {"base_url": url, "api_key": "dummy"}
    return {"providers": {provider: address, "relay": {"like": provider, **address}}, "routes": routes}


@every_signer
@every_move
def test_signed_reasoning_is_sent_only_to_the_account_that_made_it(
    connect, upstream, provider, first, second, goes_back
):
    upstream.will(ANSWERS[provider](SIGNATURE))
    client = connect(accounts_config(provider, upstream.url))
    answer = client.chat("Hi", model=first).message
    reply = client.chat(["Hi", answer, "More"], model=second)
    sent = upstream.seen[1].raw.decode()
    assert (SIGNATURE in sent, "A private thought." in sent) == (goes_back, goes_back)
    assert "First answer." in sent
    assert ("reasoning" in {change.kind for change in reply.changes}) == (not goes_back)


@every_signer
@every_move
def test_the_referee_sees_reasoning_only_on_the_account_that_made_it(
    connect, referee, provider, first, second, goes_back
):
    path = "openai/v1" if provider == "openai" else provider
    client = connect(accounts_config(provider, f"{referee.url}/{path}"))
    answer = client.chat("Hi", model=first, reasoning="high").message
    client.chat(["Hi", answer, "More"], model=second, reasoning="high")
    assert (bool(referee.log[-1]["thoughts"]), refusals(referee)) == (goes_back, [])


def chat_ids(body):
    calls = [call["id"] for message in body["messages"] for call in message.get("tool_calls", [])]
    return calls, [(m["tool_call_id"], m["content"]) for m in body["messages"] if m["role"] == "tool"]


def claude_ids(body):
    blocks = [block for m in body["messages"] if isinstance(m["content"], list) for block in m["content"]]
    calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
    return calls, [(block["tool_use_id"], block["content"]) for block in blocks if block["type"] == "tool_result"]


def responses_ids(body):
    calls = [item["call_id"] for item in body["input"] if item.get("type") == "function_call"]
    return calls, [(item["call_id"], item["output"]) for item in body["input"] if "output" in item]


# For each model: the ids that its provider takes, an answer in its format, and a reader of the calls and results sent.
ID_RULES = {
    f"anthropic/{CLAUDE}": ("[a-zA-Z0-9_-]{1,64}", claude_answer(SIGNATURE), claude_ids),
    "openai/gpt-6.2-sol": (".{1,64}", responses_answer(SIGNATURE), responses_ids),
    "openai-chat/gpt-4.1": (".{1,40}", says(), chat_ids),
    "mistral/codestral-2501": ("[a-zA-Z0-9]{9}", says(), chat_ids),
}


def send_calls(connect, upstream, model, ids):
    """Send a tool turn for each id, check that each result still follows its own call, and give the ids sent."""
    _, answer, read_ids = ID_RULES[model]
    upstream.will(answer)
    address = {"base_url": upstream.url, "api_key": "dummy"}
    providers = dict.fromkeys(["anthropic", "openai", "mistral"], address)
    client = connect(providers=providers | {"openai-chat": {"like": "openai", "api": "openai-chat", **address}})
    history = ["Go"]
    for number, id in enumerate(ids):
        history += [Message.of("assistant", ToolCall(id, "lookup", {})), ToolResult(id, f"Result {number}.")]
    client.chat(history, model=model)
    calls, results = read_ids(upstream.seen[-1].body)
    assert len(calls) == len(results) == len(ids)
    for number, (id, content) in enumerate(results):
        assert (id, f"Result {number}." in str(content)) == (calls[number], True)
    return calls


@pytest.mark.parametrize("model", ID_RULES)
def test_illegal_call_ids_are_rewritten_in_calls_and_results_and_legal_ones_are_kept(connect, upstream, model):
    ids = ["abcDEF123", "functions.lookup:0", "带 空格", "call_1", "x" * 43, "x" * 90, "x" * 91]
    sent = send_calls(connect, upstream, model, ids)
    assert [id for id in sent if not re.fullmatch(ID_RULES[model][0], id)] == []
    assert (sent[0], len(set(sent))) == ("abcDEF123", len(ids))
    assert send_calls(connect, upstream, model, ids) == sent, "Ids that vary between requests break the prompt cache."


@pytest.mark.parametrize("model", ID_RULES)
def test_a_call_id_that_is_used_again_is_made_unique(connect, upstream, model):
    sent = send_calls(connect, upstream, model, ["abcDEF123"] * 3)
    assert [id for id in sent if not re.fullmatch(ID_RULES[model][0], id)] == []
    assert (sent[0], len(set(sent))) == ("abcDEF123", 3)


@pytest.mark.parametrize(
    ("model", "edit", "kept"),
    [
        (CLAUDE, "nothing", ["S1", "S2", "S3"]),
        (CLAUDE, "system", []),
        (CLAUDE, "tools", []),
        (CLAUDE, "first question", []),
        (CLAUDE, "second question", ["S1"]),
        ("claude-opus-4-6", "system", ["S1", "S2", "S3"]),  # Older models do not bind their thinking.
    ],
)
def test_claudes_thinking_is_sent_only_while_all_before_it_is_unchanged(connect, upstream, model, edit, kept):
    def lookup(query: str) -> str:
        """Look something up."""
        return query

    upstream.will(*map(claude_answer, ["S1", "S2", "S3", "S4"]))
    client = connect(providers={"anthropic": {"base_url": upstream.url, "api_key": "dummy"}})
    options, history = {"model": f"anthropic/{model}", "system": "Be brief.", "reasoning": "high"}, []
    for question in ("first question", "second question", "third question"):
        history.append(question)
        history.append(client.chat(history, **options).message)

    options |= {"system": {"system": "Be thorough."}, "tools": {"tools": [lookup]}}.get(edit, {})
    history = ["An edited question" if turn == edit else turn for turn in history]
    reply = client.chat([*history, "last question"], **options)

    answers = [message["content"] for message in upstream.seen[-1].body["messages"] if message["role"] == "assistant"]
    assert [block["signature"] for answer in answers for block in answer if block["type"] == "thinking"] == kept
    assert [answer[-1]["text"] for answer in answers] == ["First answer."] * 3
    assert ("reasoning" in {change.kind for change in reply.changes}) == (len(kept) < 3)
