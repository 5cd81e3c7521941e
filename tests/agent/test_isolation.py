"""No dict that a user's code can reach is also the history's: changing it changes nothing that is stored or sent."""

import pytest

from segue import Message, Text, Tool, ToolCall, ToolResult
from tests.upstream import call, says

ARGUMENTS = {"items": [{"name": "tea"}]}


def spoil(value):
    """Write a mark into every dict and list that can be reached from a value."""
    if isinstance(value, dict):
        for item in list(value.values()):
            spoil(item)
        value["SPOILED"] = True
    elif isinstance(value, list | tuple):
        for item in value:
            spoil(item)
        if isinstance(value, list):
            value.append("SPOILED")
    elif hasattr(value, "__struct_fields__"):
        for name in value.__struct_fields__:
            spoil(getattr(value, name))


def order(items: list[dict]) -> str:
    return "ordered"


@pytest.fixture(params=["memory", "sqlite"])
def config(request, upstream, tmp_path):
    upstream.will(says("", call("order", ARGUMENTS)), says("done"))
    return upstream.config(store="memory://" if request.param == "memory" else f"sqlite:///{tmp_path}/segue.db")


def assert_unspoiled(session, upstream):
    session.send("And now?")
    assert not any(b"SPOILED" in seen.raw for seen in upstream.seen)
    assert "SPOILED" not in repr(session.messages)
    assert [call.arguments for message in session.messages for call in message.tool_calls] == [ARGUMENTS]


def test_the_messages_that_a_session_gives(connect, config, upstream):
    session = connect(config).session(model="chat/m", tools=[order])
    session.send("Order tea.")
    spoil(session.messages)
    spoil(session.fork().messages)
    assert_unspoiled(session, upstream)


def test_a_reply_whose_calls_the_caller_answers(connect, config, upstream):
    session = connect(config).session(model="chat/m", tools=[Tool("order")])
    reply = session.send("Order tea.")
    spoil(reply.message)
    session.send(ToolResult(reply.tool_calls[0].id, "ordered"))
    assert_unspoiled(session, upstream)


def test_the_events_of_a_stream(connect, config, upstream):
    session = connect(config).session(model="chat/m", tools=[order])
    for event in session.stream("Order tea."):
        spoil(event)
    assert_unspoiled(session, upstream)


def test_the_messages_that_were_added(connect, config, upstream):
    upstream.will(says())
    session = connect(config).session(model="chat/m")
    asked = Message.of("assistant", ToolCall("a", "order", {"items": [{"name": "tea"}]}))
    messages = [Message.of("user", "Order tea."), asked, Message.of("tool", ToolResult("a", "ordered"))]
    session.add(messages)
    spoil(messages)
    assert_unspoiled(session, upstream)


def test_the_call_that_approve_sees_and_the_arguments_and_result_of_a_tool(connect, config, upstream):
    result = Text("ordered", {"cache_control": {}})
    ran_with = []

    def order(items: list[dict]):
        ran_with.append(repr(items))
        spoil(items)
        return [result]

    session = connect(config).session(model="chat/m", tools=[order], approve=lambda call: spoil(call) or True)
    session.send("Order tea.")
    spoil(result)
    assert ran_with == [repr(ARGUMENTS["items"])]
    assert_unspoiled(session, upstream)


def test_the_request_that_a_rules_function_sees(connect, config, upstream):
    routes = {"auto": {"rules": [{"function": lambda request: spoil(request) or True, "use": "chat/m"}]}}
    session = connect(config, routes=routes).session(model="auto", tools=[order], extra={"chat": {"metadata": {}}})
    session.send("Order tea.")
    assert_unspoiled(session, upstream)


def test_the_messages_that_a_fit_function_sees(connect, config, upstream):
    seen_lengths = []

    def keep_last(messages, tokens):
        seen_lengths.append(len(messages))
        spoil(tuple(messages))
        return messages[-1:]

    session = connect(config).session(model="chat/m", tools=[order])
    session.send("Order tea. " * 200)
    session.send("Thanks.", fit=keep_last, fit_tokens=300)
    assert seen_lengths == [5]
    assert_unspoiled(session, upstream)


def test_metadata(connect, config):
    given = {"plan": {"tier": "gold"}}
    session = connect(config).session(model="chat/m", metadata=given)
    spoil(given)
    spoil(session.metadata["plan"])
    session.add("Hello")
    spoil(session.metadata["plan"])
    assert dict(session.metadata) == {"plan": {"tier": "gold"}}


def test_metadata_tells_one_from_true(connect, config):
    session = connect(config).session(model="chat/m")
    for value in (1, True, 1.0):
        session.metadata["level"] = value
        assert type(session.metadata["level"]) is type(value)
