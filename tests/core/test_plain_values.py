"""What is sent is what the values hold now: nothing is kept from an earlier call."""

import asyncio
import copy
import gc
import json
import weakref

import pytest

import segue
from segue import Message, ToolCall, ToolResult
from tests.upstream import fail

MODELS = ["chat/m", "responses/m", "claude/m", "gemini/m"]


def test_dicts_that_are_changed_in_place_are_read_again(client, upstream):
    function = {"name": "f", "arguments": "{}"}
    messages = [
        {"role": "user", "content": "same"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "a", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "a", "content": "result"},
        {"role": "assistant", "content": "same"},
        {"role": "user", "content": "last"},
    ]
    tools = [
        {
            "type": "function",
            "function": {"name": "f", "description": "d", "parameters": {"type": "object", "properties": {}}},
        }
    ]
    edits = [(function, "arguments", '{"x":1}'), (messages[2], "content", "other"), (messages[0], "role", "system")]
    for holder, key, value in [({}, "", ""), *edits, (tools[0]["function"], "description", "new")]:
        holder[key] = value
        for given in (messages, copy.deepcopy(messages)):
            client.chat(given, model="chat/m", tools=tools)
            assert (upstream.seen[-1].body["messages"], upstream.seen[-1].body["tools"]) == (messages, tools)


def history_with(arguments, form):
    """A conversation with one call that has these very arguments, as `Message` values or as dicts."""
    if form == "values":
        call = Message.of("assistant", ToolCall("a", "f", arguments))
    else:
        call = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": arguments}}]}
    return ["Go", call, ToolResult("a", "done"), Message.of("assistant", "It is done."), "Thanks"]


def sent_text(client, upstream, model, messages, **options):
    """The body that the provider gets, as text in which arguments look the same in every format."""
    upstream.will(fail(400))  # The same answer in every format: only the request matters here.
    with pytest.raises(segue.BadRequestError):
        client.chat(messages, model=model, **options)
    return json.dumps(upstream.seen[-1].body, separators=(",", ":")).replace("\\", "")


@pytest.mark.parametrize("form", ["values", "dicts"])
@pytest.mark.parametrize("model", MODELS)
def test_values_that_python_calls_equal_are_sent_differently(client, upstream, model, form):
    for value, written in [(1, "1"), (True, "true"), (1.0, "1.0")]:
        tools = [{"name": "f", "parameters": {"type": "object", "properties": {"x": {"const": value}}}}]
        text = sent_text(client, upstream, model, history_with({"x": value}, form), tools=tools)
        assert f'{{"x":{written}}}' in text
        assert f'{{"const":{written}}}' in text


@pytest.mark.parametrize("form", ["values", "dicts"])
@pytest.mark.parametrize("model", MODELS)
def test_a_secret_that_is_removed_from_arguments_is_no_longer_sent(client, upstream, model, form):
    arguments = {"user": "ada", "password": "hunter2"}
    history = history_with(arguments, form)
    assert "hunter2" in sent_text(client, upstream, model, history)
    del arguments["password"]
    assert "hunter2" not in sent_text(client, upstream, model, history)


@pytest.mark.parametrize("model", MODELS)
def test_parameters_that_are_changed_in_place_are_sent_as_changed(client, upstream, model):
    tool = segue.Tool("f", "d", {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}})
    assert '["Oslo"]' in sent_text(client, upstream, model, "Hi", tools=[tool])
    tool.parameters["properties"]["city"]["enum"].append("Lima")
    assert '["Oslo","Lima"]' in sent_text(client, upstream, model, "Hi", tools=[tool])


def test_changing_a_tool_does_not_change_what_its_plain_function_sends(client, upstream):
    def weather(city: str):
        """Get the weather."""

    before = sent_text(client, upstream, "chat/m", "Hi", tools=[weather])
    segue.tool(weather).parameters["properties"]["city"]["enum"] = ["Oslo"]
    assert sent_text(client, upstream, "chat/m", "Hi", tools=[weather]) == before


def test_a_function_or_an_object_that_was_a_tool_is_not_kept_alive():
    class Shop:
        def find(self, item: str):
            return self

    def weather(city: str):
        """Get the weather."""

    first, second = Shop(), Shop()
    assert (segue.tool(first.find)("x"), segue.tool(second.find)("x")) == (first, second)
    segue.tool(weather)
    references = [weakref.ref(first), weakref.ref(weather)]
    del first, weather
    gc.collect()
    assert [reference() for reference in references] == [None, None]


@pytest.mark.parametrize("turns", [1, 1500])
def test_a_history_is_taken_as_it_is_when_the_call_begins(client, upstream, turns):
    async def change_it_after(call):
        history = [{"role": role, "content": "before"} for role in ["user", "assistant"] * turns + ["user"]]
        running = asyncio.create_task(call(history))
        await asyncio.sleep(0)
        history[-1]["content"] = "after"
        history.clear()
        await running

    session = client.session()
    asyncio.run(change_it_after(session.aadd))
    assert [message.text for message in session.messages] == ["before"] * (2 * turns + 1)
    asyncio.run(change_it_after(lambda history: client.achat(history, model="chat/m")))
    assert upstream.seen[-1].body["messages"][-1]["content"] == "before"


def test_changing_a_listed_model_leaves_the_catalogue_alone(connect):
    name = "deepseek/deepseek-v4-pro"
    connect().models("deepseek")[name].efforts["high"]["thinking"]["added"] = 1
    assert connect().models("deepseek")[name].efforts["high"]["thinking"] == {"type": "enabled"}
