"""What holds for the view of any history, checked on random histories and random facts."""

import copy
import json
import random

import pytest

from segue import Image, Message, Reasoning, Request, Text, Tool, ToolCall, ToolResult
from segue.catalog.facts import Facts, Model
from segue.core.json import dumps
from segue.core.messages import Opaque, Origin
from segue.handoff import build_view, hash_message, hash_view
from segue.handoff.repairs import parts, tool_calls
from segue.wire import get_format

APIS = ["openai-chat", "openai-responses", "anthropic-messages", "gemini", "bedrock-converse", "ollama"]
FLAGS = """prefill alternate user_first user_after_tool binds_thinking cache_marks vision result_media inline_refs
structured thinking_budget needs_max_tokens""".split()
QUIRKS = {
    "tools": ["native", "native", "emulated"],
    "system": ["anywhere", "first", "none"],
    "reasoning_filler": [None, " "],
    "reasoning_field": [None, "reasoning_content"],
    "signature_filler": [None, "skip"],
    "call_id": ["[a-z0-9]{1,40}", "[a-z0-9]{9}"],
    **dict.fromkeys(FLAGS, (True, False)),
}


def any_model(rng, api):
    quirks = {name: rng.choice(values) for name, values in QUIRKS.items()}
    efforts = {"off": {}, "high": {"thinking": {"budget_tokens": 9000}}}
    return Model("p", "m", api, Facts(reasoning=True, efforts=efforts, **quirks))


def any_messages(rng, model):
    """A few messages of any kind, in any order, from this model or from another."""
    messages = []
    for _ in range(rng.randrange(5)):
        call_id = rng.choice(["a", "b", "null", "c|d"])
        text = rng.choice(["", " ", "x", "y", "<think>hm</think>z"])
        native = rng.choice([None, {"id": "1", "signature": "s"}])
        origin = rng.choice([None, Origin("p", "m", api=model.api), Origin("q", "n", api=model.api)])
        call = ToolCall(call_id, rng.choice(["f", "f.g"]), {"x": [1]}, native=native)
        image = Image(b"png", "image/png")
        choices = [
            Message.of("user", text),
            Message.of("user", text, image),
            Message("assistant", (Text(text, native),), origin),
            Message("assistant", (Reasoning("hm", native), call, ToolCall("b", "f", {})), origin),
            Message("assistant", (Text(text), call), origin),
            Message("assistant", (Opaque({"functionCall": {}}), call), origin),
            Message.of("tool", ToolResult(call_id, text)),
            Message.of("tool", ToolResult(call_id, [text, image])),
            Message.of("user", ToolResult(call_id, text), text),
            Message.of("system", text),
        ]
        messages.append(rng.choice(choices))
    return messages


def any_request(rng, messages):
    nested = {"anyOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": {"properties": {"x": {"type": "string"}}}}}
    tools = rng.choice([(), (Tool("f"),), (Tool("f.g", "d", nested),)])
    options = {
        "system": rng.choice(["", "s"]),
        "reasoning": rng.choice(["off", "high"]),
        "tool_choice": rng.choice(["auto", "f.g"]),
        "cache": True,
        "extra": {"p": {"thinking": {"display": "full"}, "tools": [{"type": "search"}]}},
    }
    schema = rng.choice([None, {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}])
    return Request(messages, tools, options=options, schema=schema)


def encode(request, model):
    view = build_view(request, model)
    return json.loads(dumps(get_format(model.api).body(view, model, False))), view.changes


@pytest.mark.parametrize("api", APIS)
def test_a_growing_history_keeps_the_prefix_of_its_view(api):
    """Otherwise the provider's prompt cache is missed, and Claude's bound thinking is lost."""
    rng = random.Random(api)
    for _ in range(30):
        model = any_model(rng, api)
        request = any_request(rng, [])
        earlier = []
        for turn in range(6):
            # A result that comes after a later turn rightly changes the prefix, so each turn has its own ids.
            request.messages.extend(with_id_suffix(message, turn) for message in any_messages(rng, model))
            request.messages.append(Message.of("user", "Go on."))
            view = build_view(request, model)
            digests = [hash_message(message) for message in view.messages]
            assert digests[: len(earlier)] == earlier

            origin = Origin("p", "m", api=api, prefix=hash_view(view, model))
            answer = Message("assistant", (Reasoning("hm", {"signature": "s"}), Text("Done.")), origin)
            request.messages.append(answer)
            earlier = [*digests, hash_message(answer)]


def with_id_suffix(message, suffix):
    renamed = []
    for part in message.parts:
        if isinstance(part, ToolCall):
            part = ToolCall(f"{part.id}{suffix}", part.name, part.arguments, native=part.native)
        elif isinstance(part, ToolResult):
            part = ToolResult(f"{part.call_id}{suffix}", part.content)
        renamed.append(part)
    return message.with_parts(renamed)


@pytest.mark.parametrize("api", APIS)
def test_building_a_view_and_a_body_changes_neither_the_request_nor_the_facts(api):
    rng = random.Random(api)
    for _ in range(100):
        model = any_model(rng, api)
        request = any_request(rng, any_messages(rng, model) + any_messages(rng, model))
        before = copy.deepcopy((request, model))
        encode(request, model)
        assert (request, model) == before


@pytest.mark.parametrize("api", APIS)
def test_the_quick_scans_skip_no_repair(api, monkeypatch):
    rng = random.Random(api)
    for _ in range(100):
        model = any_model(rng, api)
        request = any_request(rng, any_messages(rng, model))
        with_scans = encode(request, model)
        with monkeypatch.context() as patch:
            patch.setattr(parts, "_is_plain", lambda message, facts: False)
            patch.setattr(tool_calls, "_is_paired", lambda messages: False)
            assert encode(request, model) == with_scans


@pytest.mark.parametrize("api", APIS)
def test_half_a_surrogate_pair_is_replaced_beside_media_and_subclasses_of_str(api):
    class Markup(str):
        pass

    model = Model("p", "m", api, Facts(cache_marks=True))
    answer = Message("assistant", (Text(Markup("b"), {"id": "1"}),), Origin("p", "m", api=api))
    messages = [Message.of("user", "a\ud800", Image(b"png", "image/png")), answer, Message.of("user", Markup("c"))]
    body, _ = encode(Request(messages, options={"cache": True}), model)
    assert "a\ufffd" in json.dumps(body, ensure_ascii=False)
