"""What callers pass, and what they are told when it is wrong."""

import dataclasses
import enum
import functools
import pickle
from typing import Literal

import msgspec
import pydantic
import pytest

import segue
from segue import Message, Text
from segue.core.inputs import to_messages
from segue.core.tools import as_tool
from tests.endpoints import PNG
from tests.upstream import fail


def test_strings_parts_messages_and_dicts_mix():
    image = segue.Image(data=PNG, media_type="image/png")
    calls = [{"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"x": 1}'}}]
    given = [
        {"role": "developer", "content": "S"},
        "Look",
        image,
        {"role": "assistant", "content": None, "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "r"},
        Message("user", "b"),
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,QQ=="}}]},
    ]
    assert to_messages(given) == [
        Message("system", (Text("S"),)),
        Message("user", (Text("Look"), image)),
        Message("assistant", (segue.ToolCall("a", "f", {"x": 1}),)),
        Message("tool", (segue.ToolResult("a", "r"),)),
        Message("user", (Text("b"),)),
        Message("user", (segue.Image(b"A", "image/png"),)),
    ]


@pytest.mark.parametrize(
    ("messages", "options", "says"),
    [
        ([], {}, "nothing to send"),
        ("", {}, "nothing to send"),
        (None, {}, "NoneType"),
        ([{"content": "a"}], {}, "Message 0 lacks 'role'"),
        ([{"role": "user", "text": "a"}], {}, "Message 0 lacks 'content'"),
        ([{"role": "bot", "content": "a"}], {}, "Unknown role 'bot'"),
        ([{"role": "user", "content": 3}], {}, "Message 0 is malformed"),
        ([{"role": "user", "content": [{"type": "video"}]}], {}, "'video' is not understood"),
        ([Message("user", "a"), None, Message("user", "a")], {}, "NoneType"),
        ([{"role": "tool", "tool_call_id": 5, "content": "a"}], {}, "tool_call_id must be a string"),
        ("a", {"extra": {"chat": {"a": object()}}}, "is not JSON"),
        ("a", {"tool_choice": {"function": "x"}}, "names no tool"),
        ("a", {"temprature": 1}, "Did you mean temperature?"),
        ("a", {"temperature": "hot"}, "temperature"),
        ("a", {"reasoning": "extreme"}, "off, low, medium, high or max"),
        ("a", {"max_tokens": 0}, "at least 1"),
        ("a", {"tools": len}, "a list of tools"),
        ("a", {"tools": [segue.Tool("f"), segue.Tool("f")]}, "Two tools are named f"),
        ("a", {"tools": [segue.Tool("find")], "tool_choice": "fnd"}, "Did you mean find?"),
        ("a", {"tools": [{"name": "f", "parameters": [1]}]}, "a JSON Schema for its parameters"),
        ("a", {"fit": "magic"}, "Unknown fit"),
    ],
)
def test_bad_input_is_named_and_nothing_is_sent(client, upstream, messages, options, says):
    with pytest.raises(segue.InputError) as caught:
        client.chat(messages, model="chat/m", **options)
    assert says in str(caught.value)
    assert upstream.seen == []


class Unit(enum.Enum):
    C = "c"


@dataclasses.dataclass
class Place:
    city: str


class Span(pydantic.BaseModel):
    days: int
    place: Place | None = None


def weather(place: Place, span: Span, unit: Unit = Unit.C, kind: Literal["rain", "sun"] | None = None) -> str:
    """Get the weather.

    Args:
        place: Where to look,
            by its name.
        unit (Unit): The scale.

    Returns:
        A forecast.
    """


def test_a_function_becomes_a_tool_with_typed_arguments():
    tool = as_tool(weather)
    assert (tool.name, tool.description, tool.parameters["required"]) == (
        "weather",
        "Get the weather.",
        ["place", "span"],
    )
    described = {name: schema.get("description") for name, schema in tool.parameters["properties"].items()}
    assert described == {"place": "Where to look, by its name.", "span": None, "unit": "The scale.", "kind": None}
    given = {"place": {"city": "Oslo"}, "span": {"days": 2}, "unit": "c"}
    assert tool.validate(given) == {"place": Place("Oslo"), "span": Span(days=2), "unit": Unit.C}
    for wrong in ({"span": {"days": "many"}}, {"kind": "snow"}, {"other": 1}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            tool.validate(given | wrong)


def test_methods_partials_and_decorated_functions_are_tools():
    class Shop:
        def find(self, item: str, secret: str = "") -> str:
            """Find it.

            :param item: What to find.
            """

    assert as_tool(Shop().find).parameters["properties"]["item"]["description"] == "What to find."
    assert list(as_tool(functools.partial(Shop().find, secret="s")).parameters["properties"]) == ["item"]
    double = segue.tool(name="double", sequential=True)(lambda n: 2 * n)
    assert (double.name, double.sequential, double(4)) == ("double", True, 8)


def test_replies_and_errors_can_be_kept_and_passed_between_processes(client, upstream):
    reply = client.chat("Hi", model="chat/m")
    client.chat(["Hi", reply.message, "More"], model="chat/m")
    assert pickle.loads(pickle.dumps(reply)) == reply
    assert msgspec.json.decode(msgspec.json.encode(reply.message), type=Message) == reply.message
    upstream.will(fail(500))
    with pytest.raises(segue.ServerError) as caught:
        client.chat("Hi", model="chat/m")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_every_public_name_exists_and_is_documented():
    assert [name for name in segue.__all__ if not getattr(segue, name).__doc__] == ["Stop"]  # A Literal can hold none.


def test_a_reply_in_a_history_is_refused_with_the_fix(client):
    question = {"role": "user", "content": "Hi"}
    with pytest.raises(segue.InputError, match="Give its `message`"):
        client.chat([question, client.chat("Hi", model="chat/m"), question], model="chat/m")


def test_a_subclass_of_str_is_text(connect, upstream, sqlite_url):
    class Markup(str):
        pass

    client = connect(upstream.config(store=sqlite_url))
    client.chat(Markup("Hi"), model="chat/m", system=Markup("S"))
    client.session(model="chat/m", system=Markup("S")).send(Markup("Hi"))
    assert [[m["content"] for m in seen.body["messages"]] for seen in upstream.seen] == [["S", "Hi"]] * 2


def test_raw_fields_under_no_provider_are_reported(client):
    reply = client.chat("Hi", model="chat/m", extra={"thinking": {"type": "enabled"}, "openai": {"seed": 1}})
    assert [str(change) for change in reply.changes] == ["left out extra.thinking, as `extra` is keyed by provider"]


def test_classes_and_unhashable_callables_are_tools_with_their_types():
    @dataclasses.dataclass
    class Scale:
        factor: int

        def __call__(self, n: int) -> int:
            return n * self.factor

    for given, name, kind in ((Scale(2), "n", "integer"), (Place, "city", "string"), (Span, "days", "integer")):
        assert as_tool(given).parameters["properties"][name] == {"type": kind}


@pytest.mark.parametrize("schema", [{"type": "strin"}, {"$ref": "other.json"}])
def test_a_wrong_schema_is_refused_before_a_call_is_paid_for(schema, client, upstream):
    with pytest.raises(segue.InputError, match="not a usable JSON Schema"):
        client.chat("Hi", model="chat/m", output=schema)
    assert not upstream.seen
