"""Assembling tool calls, native and written as text."""

import json
import random

import pytest

import segue
from segue.wire.call_tags import CallTagParser, write_call
from tests.upstream import STOP, call, delta, says, sse, whole
from tests.wire.test_streams import read_stream, split_randomly

PROPERTIES = {
    "n": {"type": "integer"},
    "path": {"type": "string"},
    "items": {"type": "array"},
    "all": {"type": "boolean"},
}
LS = segue.Tool("ls", "", {"type": "object", "properties": PROPERTIES})


def stream_fragments(client, upstream, *calls, finish="tool_calls"):
    upstream.will(sse(*(delta(tool_calls=[c]) for c in calls), delta(finish=finish)))
    return read_stream(client)[1].tool_calls


@pytest.mark.parametrize("index", [0, None])
@pytest.mark.parametrize("ids", [("a", "b"), (None, None), ("", "")])
def test_parallel_calls_may_share_an_index_or_have_none(client, upstream, index, ids):
    calls = stream_fragments(client, upstream, call("f", {"x": 1}, ids[0], index), call("f", {"x": 2}, ids[1], index))
    assert [c.arguments for c in calls] == [{"x": 1}, {"x": 2}]
    assert len({c.id for c in calls} - {""}) == 2


@pytest.mark.parametrize(
    "rest", [{"index": 1}, {}, {"index": 0, "id": ""}, {"index": 0, "id": "a"}, {"index": 3, "id": "a"}]
)
@pytest.mark.parametrize("name", [None, ""])
def test_a_fragment_continues_the_open_call(client, upstream, rest, name):
    """A fragment of arguments with no id, or under a new index, does not start a second call."""
    calls = stream_fragments(
        client, upstream, call("f", '{"x"', "a"), rest | {"function": {"name": name, "arguments": ":1}"}}
    )
    assert calls == [segue.ToolCall("a", "f", {"x": 1})]


def test_a_name_repeated_on_every_fragment_makes_one_call(client, upstream):
    chunks = ['{"x":[{"a":1}', ",", '{"b":2}', "]}"]
    calls = stream_fragments(client, upstream, *(call("f", chunk, "a") for chunk in chunks))
    assert calls == [segue.ToolCall("a", "f", {"x": [{"a": 1}, {"b": 2}]})]


def test_interleaved_calls_go_by_their_index(client, upstream):
    more = [{"index": n, "function": {"arguments": f":{n}}}"}} for n in (0, 1)]
    calls = stream_fragments(client, upstream, call("f", '{"x"', "a"), call("g", '{"y"', "b", 1), *more)
    assert [c.arguments for c in calls] == [{"x": 0}, {"y": 1}]


def test_a_fragment_that_fits_no_open_call_fails_visibly(client, upstream):
    with pytest.raises(segue.ProviderError, match="matches none"):
        stream_fragments(
            client, upstream, call("f", "", "a"), call("f", "", "b", 1), {"index": 5, "function": {"arguments": "{}"}}
        )


@pytest.mark.parametrize("finish", ["length", "tool_calls"])
def test_cut_arguments_are_marked_and_never_replayed(client, upstream, finish):
    cut = '{"path":"a.py","body":"def f('
    upstream.will(says("", call("write", cut), finish=finish), says())
    reply = client.chat("Hi", model="chat/m")
    assert reply.tool_calls == [segue.ToolCall("call_1", "write", {}, incomplete=cut)]
    client.chat(["Hi", reply.message], model="chat/m")
    _, assistant, result = upstream.seen[1].body["messages"]
    assert assistant["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "cut off" in result["content"]


def test_no_arguments_are_empty_only_if_the_reply_is_complete(client, upstream):
    assert stream_fragments(client, upstream, call("f", ""))[0].incomplete is None
    assert stream_fragments(client, upstream, call("f", ""), finish="length")[0].incomplete == ""


ARGUMENTS = {"path": "a", "items": [1]}
PLAIN = call("ls", ARGUMENTS)


@pytest.mark.parametrize(
    "tool_calls",
    [
        [call("ls", json.dumps(json.dumps(ARGUMENTS)))],
        [PLAIN | {"function": {"name": "ls", "arguments": ARGUMENTS}}],
        [call("ls", {"arguments": ARGUMENTS})],
        [call("ls", {"name": "ls", "arguments": json.dumps(ARGUMENTS)})],
        [call("ls", {"ls": ARGUMENTS})],
        [call("ls", {"path": "a", "items": "[1]"})],
        [PLAIN | {"function": json.dumps(PLAIN["function"])}],
        [PLAIN | {"function": {"function": PLAIN["function"]}}],
        [[PLAIN]],
        [{"tool_calls": [PLAIN]}],
        json.dumps([PLAIN]),
        PLAIN,
    ],
)
def test_calls_that_are_wrapped_or_encoded_too_deep_are_read_right(client, upstream, tool_calls):
    upstream.will(
        whole({"choices": [{"message": {"tool_calls": tool_calls}}]}), sse(delta(tool_calls=tool_calls), STOP)
    )
    replies = [client.chat("Hi", model="chat/m", tools=[LS]), read_stream(client, tools=[LS])[1]]
    assert [reply.tool_calls for reply in replies] == [[segue.ToolCall("call_1", "ls", ARGUMENTS)]] * 2


def test_what_the_schema_declares_is_not_unwrapped(client, upstream):
    tool = segue.Tool("run", "", {"properties": {"arguments": {"type": "object"}, "text": {"type": "string"}}})
    for arguments in ({"arguments": {"a": 1}}, {"text": '{"a": 1}'}):
        upstream.will(says("", call("run", arguments)))
        assert client.chat("Hi", model="chat/m", tools=[tool]).tool_calls[0].arguments == arguments


def test_a_tool_with_an_illegal_name_is_called_by_its_own(client, upstream):
    upstream.will(lambda seen: says("", call(seen.body["tools"][0]["function"]["name"], {})))
    reply = client.chat("Hi", model="chat/m", tools=[segue.Tool("files.read")])
    assert "." not in upstream.seen[0].body["tools"][0]["function"]["name"]
    assert reply.tool_calls[0].name == "files.read"


XML = "<tool_call><function=ls><parameter=n>3</parameter><parameter=path>\n007\n</parameter></function></tool_call>"
DSML = (
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="ls">\n'
    '<｜DSML｜parameter name="n" string="false">3</｜DSML｜parameter>'
    '\n<｜DSML｜parameter name="path" string="true">007</｜DSML｜parameter>\n'
    "</｜DSML｜invoke>\n</｜DSML｜function_calls>"
)
HERMES = '<tool_call>\n{"name": "ls", "arguments": {"n": 3, "path": "007"}}\n</tool_call>'


@pytest.mark.parametrize("written", [XML, DSML, HERMES])
def test_a_call_that_leaks_as_text_is_hidden_and_made(client, upstream, written):
    upstream.will(says(f"Looking.{written}"))
    reply = read_stream(client, tools=[LS])[1]
    assert (reply.text, reply.stop) == ("Looking.", "tool_calls")
    assert [(c.name, c.arguments) for c in reply.tool_calls] == [("ls", {"n": 3, "path": "007"})]


@pytest.mark.parametrize(
    "text",
    [f"```xml\n{XML}\n```", f"~~~\n{XML}\n~~~", f"Write `{XML}`.", XML.replace("=ls", "=rm"), "<tool_call> is a tag."],
)
def test_tags_in_code_and_calls_of_other_tools_stay_text(client, upstream, text):
    upstream.will(says(text))
    reply = read_stream(client, tools=[LS])[1]
    assert (reply.text, reply.tool_calls) == (text, [])


def test_a_call_that_was_only_thought_about_is_not_made(client, upstream):
    upstream.will(says(f"<think>maybe {HERMES}</think>No."))
    reply = read_stream(client, tools=[LS])[1]
    assert (reply.text, reply.tool_calls) == ("No.", [])


def test_a_call_stranded_in_reasoning_is_asked_for_again(connect, upstream):
    upstream.will(says(f"<think>{HERMES}</think>"), says(HERMES))
    reply = connect(upstream.config()).chat("Hi", model="chat/m", tools=[LS])
    assert (len(reply.tool_calls), len(reply.attempts)) == (1, 2)


def parse(chunks):
    text, calls = [], []
    parser = CallTagParser({"ls": LS}, text.append, calls.append)
    for chunk in chunks:
        parser.feed(chunk)
    parser.flush()
    return "".join(text), calls


def test_written_calls_are_the_same_for_every_split():
    rng = random.Random(0)
    atoms = [
        XML,
        DSML,
        HERMES,
        XML[:40],
        "`",
        "``",
        "```",
        "~",
        "~~~",
        "\n",
        "<",
        "<tool_",
        "</tool_call>",
        "a",
        " ",
        "海",
    ]
    found = 0
    for _ in range(1500):
        text = "".join(rng.choices(atoms, k=rng.randint(1, 10)))
        expected = parse([text])
        assert parse(split_randomly(text, rng)) == parse(text) == expected, text
        found += len(expected[1])
    assert found > 500


def test_what_is_written_is_read_back():
    written = segue.ToolCall("", "ls", {"n": -1, "path": "\n <a> & `b`\n", "items": [{"k": None}], "all": False})
    assert parse([write_call(written)]) == ("", [written])


def test_a_written_call_that_is_cut_off_is_incomplete():
    assert parse([XML[:60]])[1][0].incomplete is not None
    assert parse([XML.removesuffix("</tool_call>")])[1][0].incomplete is None
