"""A view that goes on from an earlier one is the same as one made from nothing."""

import copy
import gc
import json
import random
import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from segue import Image, Message, Reasoning, Request, Tool, ToolCall, ToolResult
from segue.catalog.facts import Facts, Model
from segue.core.json import dumps
from segue.handoff import build_view
from segue.handoff.repairs import history
from segue.wire import get_format

QUIRKS = {
    "tools": ["native", "native", "emulated"],
    "system": ["anywhere", "first", "none"],
    "reasoning_filler": [None, " "],
    "reasoning_field": [None, "reasoning_content"],
    **dict.fromkeys(
        ["prefill", "alternate", "user_first", "user_after_tool", "binds_thinking", "cache_marks"], (True, False)
    ),
}


def any_message(rng):
    id, text = rng.choice("abc"), rng.choice(["", "x", "y", "z"])
    return rng.choice(
        [
            Message.of("user", text),
            Message.of("assistant", text),
            Message.of("assistant", Reasoning("hm"), ToolCall(id, "f", {}), ToolCall(rng.choice("abcd"), "f", {})),
            Message.of("assistant", text, ToolCall(id, "f", {})),
            Message.of("tool", ToolResult(id, text)),
            Message.of("user", ToolResult(id, text), text),
            Message.of("system", text),
        ]
    )


def sent(request, model):
    view = build_view(request, model)
    body = json.loads(dumps(get_format(model.api).body(view, model, False)))
    return body, Counter(view.changes), view.tokens, view.prefix


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic-messages", "gemini"])
def test_however_a_history_grows_forks_or_is_edited(api, monkeypatch):
    rng = random.Random(api)
    for _ in range(150):
        facts = Facts(reasoning=True, efforts={"off": {}, "high": {}}, **{k: rng.choice(v) for k, v in QUIRKS.items()})
        model, messages, options, tools = Model("p", "m", api, facts), [], {}, (Tool("f"),)
        for _ in range(15):
            messages = messages + [any_message(rng) for _ in range(rng.randrange(1, 4))]
            if (dice := rng.random()) < 0.1:
                messages[rng.randrange(len(messages))] = any_message(rng)
            elif dice < 0.2:
                messages = messages[: rng.randrange(len(messages)) + 1]
            elif dice < 0.4:
                options = {"system": rng.choice(["", "s"]), "reasoning": rng.choice(["off", "high"]), "cache": True}
                tools = rng.choice([(), (Tool("f"),), (Tool("g"),)])
            resumed = sent(Request(messages, tools, options), model)
            with monkeypatch.context() as patch:
                patch.setattr(history, "_last_turn", lambda *_: 0)
                assert resumed == sent(Request(messages, tools, options), model)


def test_a_turn_repairs_only_its_new_messages_and_keeps_one_copy(monkeypatch):
    model, messages, repaired = Model("p", "m", "openai-chat", Facts()), [], []
    monkeypatch.setattr(
        history, "REPAIRS", (lambda stretch, _: repaired.append(len(stretch.messages)), *history.REPAIRS)
    )
    tracemalloc.start()
    for n in range(300):
        messages += [Message.of("assistant", f"{n:1000}"), Message.of("user", f"{n:1000}")]
        sent(Request(messages), model)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert (max(repaired), held < 5 * 600_000) == (2, True)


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


@pytest.mark.parametrize("opening", ["x" * 200_000, Image(b"x" * 200_000, "image/png")], ids=["text", "image"])
def test_a_message_that_outlives_its_conversation_does_not_keep_it_for_ever(monkeypatch, opening):
    monkeypatch.setattr(history, "_GENERATION", 500_000)
    model, answers = Model("p", "m", "openai-chat", Facts()), [Message.of("assistant", f"{n}") for n in range(50)]
    tracemalloc.start()
    for answer in answers:
        sent(Request([Message.of("system", "s"), Message.of("user", opening), answer, Message.of("user", "?")]), model)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 3_000_000


def test_threads_may_take_one_history_to_several_models():
    rng = random.Random(0)
    messages = [any_message(rng) for _ in range(120)]
    apis = ("openai-chat", "anthropic-messages", "gemini")
    models = [Model("p", "m", api, Facts(binds_thinking=True)) for api in apis]
    cases = [(n, model) for model in models for n in range(1, 120)] * 3
    with ThreadPoolExecutor(6) as pool:
        shared = list(pool.map(lambda case: sent(Request(messages[: case[0]]), case[1]), cases))
    assert shared == [sent(Request(copy.deepcopy(messages[:n])), model) for n, model in cases[: 3 * 119]] * 3
