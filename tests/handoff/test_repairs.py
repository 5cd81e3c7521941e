"""Single repairs, seen in what reaches the provider."""

import base64

import pytest

import segue
from segue import Message, ToolCall, ToolResult
from tests.endpoints import PNG, config
from tests.upstream import call, fail, says, whole

CLAUDE = whole({"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn"})


@pytest.fixture
def sent(referee, connect):
    client = connect(config(referee))

    def ask(messages, model, **options):
        reply = client.chat(messages, model=model, **options)
        return referee.log[-1]["body"], [str(change) for change in reply.changes]

    return ask


def test_no_sampling_default_is_sent_and_each_dropped_parameter_is_reported(sent):
    assert sent("Hi", "moonshot/kimi-k2.6") == (
        {"model": "kimi-k2.6", "messages": [{"role": "user", "content": "Hi"}]},
        [],
    )
    assert sent("Hi", "moonshot/kimi-k2.5", temperature=0.2)[1] == ["dropped temperature=0.2, which the model refuses"]
    assert "temperature" not in sent("Hi", "anthropic/claude-haiku-4-5", temperature=0.7, reasoning="low")[0]
    assert sent("Hi", "anthropic/claude-haiku-4-5", temperature=0.7)[0]["temperature"] == 0.7


def test_a_level_that_a_model_lacks_becomes_the_nearest(sent):
    body, changes = sent("Hi", "anthropic/claude-sonnet-5-6", reasoning="off")
    assert (body["output_config"], changes) == ({"effort": "low"}, ["used reasoning=low, as the model lacks off"])


def test_extra_fields_go_only_to_their_provider_and_its_tools_join_ours(sent):
    extra = {"openai": {"reasoning": {"summary": "detailed"}, "tools": [{"type": "web_search"}]}}
    body = sent("Hi", "openai/gpt-6.2-sol", extra=extra, reasoning="low", tools=[segue.Tool("f")])[0]
    assert body["reasoning"] == {"effort": "low", "summary": "detailed"}
    assert [tool["type"] for tool in body["tools"]] == ["function", "web_search"]
    assert sent("Hi", "deepseek/deepseek-flash", extra=extra)[0].keys() == {"model", "messages"}


def test_gemini_gets_real_json_schema_and_results_as_strings(sent):
    """Gemini refuses JSON Schema keywords in its `parameters` field, and a `$ref` key in a tool's result."""
    schema = {"type": "object", "properties": {"a": {"const": 1}}, "additionalProperties": False}
    history = ["Hi", Message.of("assistant", ToolCall("a", "f", {})), ToolResult("a", {"$ref": "#/$defs/T"})]
    body = sent(history, "gemini/gemini-3.8-flash", tools=[segue.Tool("f", "", schema)])[0]
    assert body["tools"][0]["functionDeclarations"][0]["parametersJsonSchema"] == schema
    assert body["contents"][2]["parts"][0]["functionResponse"]["response"] == {"output": '{"$ref":"#/$defs/T"}'}


def test_schemas_are_lowered_where_the_model_needs_it(sent):
    node = {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}
    schemas = [
        {"properties": {"p": {"$ref": "#/$defs/P"}}, "$defs": {"P": {"type": "string"}}},
        {"anyOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]},
        {"$ref": "#/$defs/Node", "$defs": {"Node": node}},
    ]
    tools = [segue.Tool(f"t{n}", "", schema) for n, schema in enumerate(schemas)]
    assert [
        tool["function"]["parameters"] for tool in sent("Hi", "dashscope/qwen3.8-max", tools=tools)[0]["tools"]
    ] == [
        {"type": "object", "properties": {"p": {"type": "string"}}},
        {"type": "object", "properties": {"a": {}, "b": {}}},
        node | {"$defs": {"Node": node}},
    ]


@pytest.mark.parametrize(
    ("provider", "field"), [("cerebras", "reasoning"), ("groq", "reasoning"), ("deepseek", "reasoning_content")]
)
def test_the_replay_field_belongs_to_the_endpoint(connect, upstream, provider, field):
    """An endpoint never gets earlier reasoning under another endpoint's field name, which it would refuse."""
    client = connect(providers={provider: {"base_url": upstream.url, "api_key": "k"}})
    client.chat(["a", {"role": "assistant", "content": "x", "reasoning_content": "y"}, "b"], model=provider)
    assert upstream.seen[0].body["messages"][1].keys() - {"role", "content"} <= {field}


def test_claudes_blocks_go_back_in_their_order(client, upstream):
    blocks = [
        {"type": "thinking", "thinking": "one", "signature": "S1"},
        {"type": "tool_use", "id": "a", "name": "f", "input": {}},
        {"type": "redacted_thinking", "data": "R"},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"q": 1}},
        {"type": "thinking", "thinking": "", "signature": "S2"},
        {"type": "tool_use", "id": "b", "name": "f", "input": {"x": 1}},
    ]
    upstream.will(whole({"content": blocks, "stop_reason": "tool_use"}), CLAUDE, says())
    history = ["Hi", client.chat("Hi", model="claude/m").message, ToolResult("a", "1"), ToolResult("b", "2")]
    assert client.chat(history, model="claude/m").changes == ()
    assert upstream.seen[1].body["messages"][1]["content"] == blocks
    assert {change.kind for change in client.chat(history, model="chat/m").changes} == {"reasoning", "opaque"}
    assert not any(secret in upstream.seen[2].raw for secret in (b"S1", b"one", b"web_search"))


def test_signed_reasoning_goes_only_to_its_own_account_and_model(referee, connect):
    def route(key, model="gpt-6.2-sol", **more):
        return {"instances": [{"model": f"openai/{model}", "api_key": key, **more}]}

    routes = {"a": route("A"), "b": route("B"), "other": route("A", "gpt-6-luna")}
    client = connect(config(referee, routes=routes | {k: route(k, account="acme") for k in ("c", "d")}))

    def replayed(first, second):
        client.chat(["Hi", client.chat("Hi", model=first).message, "More"], model=second)
        return bool(referee.log[-1]["thoughts"])

    assert [replayed(*pair) for pair in (("a", "a"), ("a", "b"), ("a", "other"), ("c", "d"))] == [
        True,
        False,
        False,
        True,
    ]


def test_a_refused_signature_is_stripped_and_the_request_sent_once_more(connect, upstream):
    client = connect(upstream.config())
    signed = whole(
        {"content": [{"type": "thinking", "thinking": "t", "signature": "SIG"}, {"type": "text", "text": "a"}]}
    )
    refusal = fail(400, "Invalid `signature` in `thinking` block")
    upstream.will(signed, refusal, CLAUDE, refusal)
    history = ["Hi", client.chat("Hi", model="claude/m").message, "More"]
    assert client.chat(history, model="claude/m").text == "ok"
    with pytest.raises(segue.BadRequestError):
        client.chat(history, model="claude/m")
    assert [b"SIG" in seen.raw for seen in upstream.seen[1:]] == [True, False, True, False]


def test_a_turn_with_only_reasoning_is_left_out(client, upstream):
    upstream.will(
        whole({"status": "incomplete", "output": [{"type": "reasoning", "id": "rs_1", "encrypted_content": "E"}]})
    )
    client.chat(["Hi", client.chat("Hi", model="responses/m").message, "Well?"], model="responses/m")
    assert [item["role"] for item in upstream.seen[1].body["input"]] == ["user", "user"]


def test_only_illegal_or_repeated_ids_change_and_always_in_the_same_way(sent):
    history = ["Hi"]
    for id in ("call_1", "x" * 43, "call_1"):
        history += [Message.of("assistant", ToolCall(id, "f", {})), ToolResult(id, "r")]

    def ids(model):
        messages = sent(history, model)[0]["messages"]
        assert [m["tool_calls"][0]["id"] for m in messages[1::2]] == [m["tool_call_id"] for m in messages[2::2]]
        return [m["tool_call_id"] for m in messages[2::2]]

    chat = ids("openai-chat/gpt-4.1")
    assert (chat[0], len(set(chat)), chat) == ("call_1", 3, ids("openai-chat/gpt-4.1"))
    assert {len(id) for id in ids("mistral/codestral-2501")} == {9}


def test_reasoning_in_tags_is_not_shown_to_the_next_model(sent):
    body = sent(["a", {"role": "assistant", "content": "<thinking>plan</thinking>done"}, "b"], "mistral")[0]
    assert body["messages"][1]["content"] == "done"


def test_a_model_without_a_system_role_that_insists_on_turns(connect, upstream):
    client = connect(upstream.config(providers={"g": {"models": {"m": {"system": "none", "alternate": True}}}}))
    client.chat(
        [Message.of("user", "a"), Message.of("user", "b"), Message.of("assistant", "c")], model="g/m", system="S"
    )
    assert [(m["role"], m["content"]) for m in upstream.seen[0].body["messages"]] == [
        ("user", "[System instruction]\nS\n\na\n\nb"),
        ("assistant", "c"),
        ("user", "Continue."),
    ]


@pytest.mark.parametrize(
    ("model", "readable"),
    [
        ("openai/gpt-6.2-sol", "IP"),
        ("anthropic", "IP"),
        ("gemini", "IPA"),
        ("openai-chat/gpt-audio", "A"),
        ("deepseek", ""),
    ],
)
def test_media_goes_to_the_models_that_read_it(sent, model, readable, tmp_path):
    media = {
        "I": segue.Image(PNG, "image/png"),
        "P": segue.File(b"%PDF-1", "application/pdf"),
        "A": segue.Audio(b"RIFF", "audio/wav"),
    }
    (tmp_path / "notes.txt").write_text("备忘", "utf-8-sig")
    body = str(sent(["Look:", *media.values(), segue.attach(tmp_path / "notes.txt")], model)[0])
    assert "".join(kind for kind, part in media.items() if base64.b64encode(part.data).decode() in body) == readable
    assert body.count("Omitted") == 3 - len(readable)
    assert "[File notes.txt]\\n备忘" in body


def test_the_output_reservation_is_lowered_before_anything_else(connect, upstream):
    """An overflow that a large `max_tokens` causes is cured by lowering it, not by shortening the history."""
    client = connect(upstream.config(providers={"v": {"models": {"m": {"window": 131072}}}}))
    client.chat("word " * 4000, model="v/m", max_tokens=128000)
    assert 120_000 < upstream.seen[0].body["max_tokens"] <= 131072 - 5000
    too_much = "This model's maximum context length is 32000 tokens. Your prompt contains at least 1 input tokens"
    upstream.will(fail(400, too_much), says())
    reply = client.chat("word " * 4000, model="chat/m", max_tokens=32000)
    assert upstream.seen[2].body["max_tokens"] <= 27000
    assert upstream.seen[2].body["messages"] == upstream.seen[1].body["messages"]
    assert [change.kind for change in reply.changes] == ["parameter"]


@pytest.fixture
def wired(connect, upstream, sqlite_url):
    """Makes a client whose built-in providers are the upstream."""
    providers = {name: {"base_url": upstream.url, "api_key": "k"} for name in ("openai", "gemini", "deepseek")}
    return lambda: connect(providers=providers, store=sqlite_url)


def test_reasoning_goes_back_on_a_tool_turn_and_a_foreign_turn_gets_a_placeholder(wired, upstream):
    own = {"reasoning_content": "hm", "tool_calls": [call("f", {}, "b")]}
    upstream.will(whole({"choices": [{"message": own, "finish_reason": "tool_calls"}]}), says())
    options = {"model": "deepseek/deepseek-v4-pro", "reasoning": "high", "tools": [segue.Tool("f")]}
    wired().session("s", **options).send(["Hi", Message.of("assistant", ToolCall("a", "f", {})), ToolResult("a", "r")])
    wired().session("s", **options).send([ToolResult("b", "r")])
    foreign, own = (message["reasoning_content"] for message in upstream.seen[1].body["messages"][1::2])
    assert (foreign.strip(), own) == ("", "hm")


def test_a_thought_signature_survives_storage_and_a_foreign_call_gets_the_placeholder(wired, upstream):
    part = {"functionCall": {"id": "b", "name": "f", "args": {}}, "thoughtSignature": "SIG"}
    upstream.will(whole({"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}))
    options = {"model": "gemini/gemini-3.8-flash", "tools": [segue.Tool("f")]}
    wired().session("s", **options).send(["Hi", Message.of("assistant", ToolCall("a", "f", {})), ToolResult("a", "r")])
    wired().session("s", **options).send([ToolResult("b", "r")])
    signatures = [turn["parts"][0]["thoughtSignature"] for turn in upstream.seen[1].body["contents"][1::2]]
    assert signatures == ["skip_thought_signature_validator", "SIG"]


def test_encrypted_reasoning_is_asked_for_and_replayed_and_another_model_gets_no_item_id(wired, upstream):
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "E"}
    made = {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "f", "arguments": "{}"}
    upstream.will(whole({"status": "completed", "output": [thought, made]}))
    client = wired()
    history = ["Hi", client.chat("Hi", model="openai/gpt-6.2-sol").message, ToolResult("a", "r")]
    for model in ("openai/gpt-6.2-sol", "openai/gpt-6-luna"):
        client.chat(history, model=model)
    first, same, other = (seen.body for seen in upstream.seen)
    assert (first["store"], first["include"]) == (False, ["reasoning.encrypted_content"])
    assert same["input"][1:3] == [thought, made]
    assert other["input"][1] == {key: value for key, value in made.items() if key != "id"}


def test_an_open_call_an_orphan_an_image_and_the_developer_role_are_repaired_and_reported(connect, upstream):
    session = connect(upstream.config(providers={"p": {"models": {"m": {"vision": False}}}})).session(model="p/m")
    image = segue.Image(PNG, "image/png")
    session.add([{"role": "developer", "content": "S"}, image, Message.of("assistant", ToolCall("a", "f", {})), "On"])
    session.add([Message.of("assistant", ""), ToolResult("gone", "r")])
    assert {change.kind for change in session.send("More").changes} == {"media", "unanswered", "empty", "orphan"}
    messages = upstream.seen[0].body["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "user", "user"]
    assert ("Omitted" in messages[1]["content"], "interrupted" in messages[3]["content"]) == (True, True)
    assert session.messages[1].parts == (image,)
