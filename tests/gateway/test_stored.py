"""Named sessions, and replies that a request follows."""

import openai
import pytest

from segue.core import bridge
from segue.gateway.inference.stored_responses import delete_old_responses
from tests.endpoints import MODELS, config, refusals
from tests.gateway.conftest import FORMATS, HELLO
from tests.gateway.test_sdks import FUNCTION, SCHEMA
from tests.upstream import call, says, whole


def said(seen):
    return [message["content"] for message in seen.body["messages"]]


def test_a_thin_client_sends_only_its_new_message_in_any_format(referee, serve, sqlite_url):
    gateway = serve(config(referee, store=sqlite_url))
    for n, model in enumerate(MODELS):
        response = gateway.ask(
            FORMATS[n % 4], model, n > 3, text=f"FACT-n{n}", headers={"x-segue-session": "对话".encode()}
        )
        assert response.headers["x-segue-model"] == model
    assert refusals(referee) == []
    assert {f"FACT-n{n}" for n in range(8)} <= set(referee.log[-1]["facts"])


def test_a_session_hands_calls_back_and_keeps_one_system_prompt(referee, serve):
    sdk = openai.OpenAI(
        base_url=f"{serve(config(referee)).url}/v1", api_key="x", default_headers={"x-segue-session": "s"}
    )
    system, tools = (
        {"role": "system", "content": "FACT-rule"},
        [{"type": "function", "function": FUNCTION | {"parameters": SCHEMA}}],
    )
    first = sdk.chat.completions.create(
        model=MODELS[2], tools=tools, messages=[system, {"role": "user", "content": "[call]"}]
    )
    result = {"role": "tool", "tool_call_id": first.choices[0].message.tool_calls[0].id, "content": "FACT-result"}
    second = sdk.chat.completions.create(model=MODELS[2], tools=tools, messages=[system, result])
    assert ("FACT-result" in second.choices[0].message.content, refusals(referee)) == (True, [])
    assert (str(referee.log[1]["body"]).count("FACT-rule"), len(referee.log[1]["thoughts"])) == (1, 1)


def test_sessions_and_replies_belong_to_the_key_that_made_them(gateway, upstream):
    gateway.segue.session("s", model="chat/m").add("The operator's own chat")
    ada, bob = gateway.new_key("ada"), gateway.new_key("bob")
    for key, text in ((ada, "one"), (bob, "other"), (ada, "two")):
        gateway.ask(key=key, text=text, headers={"x-segue-session": "s"})
    assert list(map(said, upstream.seen)) == [["one"], ["other"], ["one", "ok", "two"]]
    id = gateway.ask("responses", key=ada).json()["id"]
    assert gateway.ask("responses", key=ada, previous_response_id=id).status_code == 200
    assert (
        gateway.ask("responses", key=bob, previous_response_id=id).json()["error"]["code"]
        == "previous_response_not_found"
    )


@pytest.mark.parametrize("stream", [False, True])
def test_previous_response_id_follows_and_branches(stream, serve, upstream, store_url):
    gateway = serve(upstream.config(store=store_url))
    sdk = openai.OpenAI(base_url=f"{gateway.url}/v1", api_key="x")

    def ask(text, **more):
        answer = sdk.responses.create(model="chat/m", input=text, stream=stream, **more)
        return list(answer)[-1].response.id if stream else answer.id

    first = ask("one", instructions="Only now.")
    ask("three", previous_response_id=ask("two", previous_response_id=first))
    ask("other", previous_response_id=first, instructions="New.")
    assert list(map(said, upstream.seen[2:])) == [["one", "ok", "two", "ok", "three"], ["New.", "one", "ok", "other"]]
    bridge.run(delete_old_responses(gateway.segue.repository, 1))
    assert len(gateway.segue.sessions()) == 4
    bridge.run(delete_old_responses(gateway.segue.repository, 0))
    for gone in (first, ask("secret", store=False)):
        with pytest.raises(openai.BadRequestError, match="previous response was not found"):
            ask("more", previous_response_id=gone)
    assert gateway.segue.sessions() == []


def test_an_empty_header_names_no_session(gateway, upstream):
    for text in ("one", "two"):
        gateway.ask(text=text, headers={"x-segue-session": ""})
    assert said(upstream.seen[1]) == ["two"]


def test_in_a_session_geminis_results_find_their_calls_by_name(gateway, upstream):
    upstream.will(says("", call("f", {}, "a"), call("g", {}, "b", 1), call("f", {}, "c", 2)), says())
    given = {"tools": [{"functionDeclarations": [{"name": "f"}, {"name": "g"}]}], "headers": {"x-segue-session": "s"}}
    gateway.ask("gemini", **given)
    results = [{"functionResponse": {"name": name, "response": {"output": n}}} for n, name in enumerate("gff")]
    assert gateway.ask("gemini", contents=[{"parts": results}], **given).status_code == 200
    answered = {message["tool_call_id"]: message["content"] for message in upstream.seen[1].body["messages"][2:]}
    assert answered == {"a": "1", "b": "0", "c": "2"}


def test_a_session_leaves_checking_the_answer_to_the_caller(gateway, upstream):
    upstream.will(says('{"city', finish="length"))
    output = {"format": {"type": "json_schema", "schema": SCHEMA}}
    response = gateway.ask("messages", output_config=output, headers={"x-segue-session": "s"})
    assert (response.json()["stop_reason"], b"city" in upstream.seen[0].raw) == ("max_tokens", True)


def test_a_reference_to_a_stored_item_brings_its_turn_back(gateway, upstream):
    ada, bob = gateway.new_key("ada"), gateway.new_key("bob")
    upstream.will(says("I look.", call("f", {})), says())
    tools = [{"type": "function", "name": "f"}]
    output = gateway.ask("responses", key=ada, tools=tools).json()["output"]
    references = [{"type": "item_reference", "id": item["id"]} for item in output]
    items = [*HELLO, *references, {"type": "function_call_output", "call_id": "call_1", "output": "Found."}]
    gateway.ask("responses", key=ada, tools=tools, input=items)
    assert said(upstream.seen[1]) == ["Hello", "I look.", "Found."]
    assert upstream.seen[1].body["messages"][1]["tool_calls"][0]["id"] == "call_1"
    assert gateway.ask("responses", key=bob, tools=tools, input=items).status_code == 400


def test_a_count_includes_the_stored_conversation(gateway):
    long, session, body = "word " * 1000, {"x-segue-session": "s"}, {"model": "chat/m", "input": "Hi"}
    gateway.ask(text=long, headers=session)
    following = body | {"previous_response_id": gateway.ask("responses", text=long).json()["id"]}
    for given in ({"json": following}, {"json": body, "headers": session}):
        assert gateway.post("/v1/responses/input_tokens", **given).json()["input_tokens"] > 900


def test_a_session_hands_back_a_call_to_a_tool_that_only_the_provider_defines(gateway, upstream):
    block = {"type": "tool_use", "id": "a", "name": "bash", "input": {"command": "ls"}}
    upstream.will(whole({"content": [block], "stop_reason": "tool_use", "container": {"id": "c"}}))
    tools = [{"type": "bash_20250124", "name": "bash"}]
    answer = gateway.ask("messages", "claude/m", tools=tools, headers={"x-segue-session": "s"}).json()
    assert (answer["content"], answer["container"], len(upstream.seen)) == ([block], {"id": "c"}, 1)
