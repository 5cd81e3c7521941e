"""Ollama: a real server, and a scripted one for what the tiny model cannot do."""

import json
import random

import pytest

import segue
from segue import Message, ToolCall, ToolResult, local
from segue.wire.ollama.decode import JsonLinesFramer, read_model_facts
from tests.endpoints import PNG
from tests.upstream import Response, fail, whole

SHORT = {"max_tokens": 8, "temperature": 0}
WEATHER = segue.Tool("weather", "The weather.", {"type": "object", "properties": {"city": {"type": "string"}}})


@pytest.fixture
def ollama(ollama_url, connect):
    small = {"defaults": {"window": 512}}
    return connect(providers={"ollama": {"base_url": f"{ollama_url}/v1"} | small, "local": small})


def test_a_real_server_answers_whole_and_streamed(ollama):
    reply = ollama.chat("What is the capital of France?", model="ollama/tiny", **SHORT)
    with ollama.stream("What is the capital of France?", model="ollama/tiny", **SHORT) as stream:
        pieces = list(stream.text_stream)
    assert "Paris" in reply.text and "Paris" in "".join(pieces) and len(pieces) > 1
    assert reply.usage.input == stream.reply.usage.input > 10 and reply.cost == 0 and not reply.usage.estimated


@pytest.mark.parametrize("turns", [["word " * 900], ["word " * 900, Message.of("assistant", "Yes."), "Hello"]])
def test_a_real_server_never_cuts_a_prompt(ollama, turns):
    """Ollama's default is to truncate a long prompt and answer 200, which must become an overflow error."""
    with pytest.raises(segue.ContextOverflowError):
        ollama.chat(turns, model="ollama/tiny", **SHORT)


def test_a_real_model_without_tools_gets_emulated_ones(ollama_url, connect):
    client, history = connect(providers={"ollama": {"base_url": ollama_url, "defaults": {"window": 1024}}}), []
    for n, city in enumerate(["Rome", "Lima", "Cairo"]):  # The tiny model learns only by example.
        asking = Message.of("assistant", ToolCall(f"c{n}", "weather", {"city": city}))
        history += [f"Weather in {city}?", asking, ToolResult(f"c{n}", "Sun"), Message.of("assistant", "Sun.")]
    reply = client.chat(
        [*history, "Weather in Oslo?"], model="ollama/tiny", tools=[WEATHER], temperature=0, max_tokens=60
    )
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("weather", {"city": "Oslo"})]


def test_a_session_moves_to_a_real_server_and_back_past_both_windows(ollama):
    embedded = f"local/{local.FALLBACK}"
    session = ollama.session(model=embedded, fit="window", **SHORT)
    for model in (embedded, "ollama/tiny", embedded):
        session.switch(model)
        for n in range(12):
            session.add([f"Note {n}: " + "the river runs by the old mill " * 6, Message.of("assistant", "Noted.")])
        reply = session.send("What is the capital of France?")
        assert reply.model == model and reply.text and reply.changes and 50 < reply.usage.input < 512
    assert len(session.messages) == 3 * 26


def test_a_real_server_lists_and_describes_its_models(ollama_url, connect):
    from segue.calls.discovery import fetch_live_models
    from segue.core import bridge

    client = connect(providers={"ollama": {"base_url": ollama_url}})
    (facts,) = bridge.run(fetch_live_models(client.runtime.pools, client.runtime.snapshot, "ollama")).values()
    assert (facts["window"], facts["tools"], facts["vision"]) == (8192, "emulated", False)
    with pytest.raises(segue.NotFoundError):
        client.chat("Hello", model="ollama/absent")


def shown(*capabilities, trained=131072, **fields):
    info = {"general.architecture": "a", "a.context_length": trained}
    return {"capabilities": ["completion", *capabilities], "model_info": info} | fields


@pytest.mark.parametrize(
    ("description", "window"),
    [
        (shown(), 8192),
        (shown(trained=2048), 2048),
        (shown(parameters='stop "x"\nnum_ctx     32768'), 32768),
        (shown(trained=4096, parameters="num_ctx 32768"), 4096),
        (shown(remote_host="https://ollama.example"), 131072),
    ],
)
def test_the_window_spares_memory_unless_more_was_chosen(description, window):
    assert read_model_facts(json.dumps(description).encode())["window"] == window


def test_native_tools_reasoning_and_images_go_both_ways(upstream, connect):
    """Ollama gives parallel calls the same index, and they must not be merged into one."""
    calls = [{"function": {"index": 0, "name": "weather", "arguments": {"city": city}}} for city in ("Oslo", "北京")]
    lines = [{"message": {"thinking": "Hm."}}, {"message": {"tool_calls": calls}}, {"done": True, "eval_count": 5}]
    stream = Response(
        [json.dumps(line).encode() + b"\n" for line in lines], 200, {"content-type": "application/x-ndjson"}
    )
    upstream.will(
        whole(shown("tools", "thinking", "vision")), stream, whole({"message": {"content": "Sun"}, "done": True})
    )
    client, history = connect(providers={"ollama": {"base_url": upstream.url}}), [segue.Image(PNG, "image/png")]
    with client.stream(history, model="ollama/m", tools=[WEATHER], reasoning="high") as events:
        list(events)
    history += [events.reply.message, *(ToolResult(call.id, "Sun") for call in events.reply.tool_calls)]
    assert client.chat(history, model="ollama/m", tools=[WEATHER], reasoning="off").text == "Sun"
    assert [seen.path for seen in upstream.seen] == ["/api/show", "/api/chat", "/api/chat"]
    body = upstream.seen[2].body
    user, assistant, *results = body["messages"]
    assert (body["think"], body["truncate"], body["shift"], body["options"]) == (False, False, False, {"num_ctx": 8192})
    assert user["images"] and assistant["thinking"] == "Hm." and [r["tool_name"] for r in results] == ["weather"] * 2
    assert [call["function"]["arguments"]["city"] for call in assistant["tool_calls"]] == ["Oslo", "北京"]


def test_a_model_that_is_pulled_later_is_described_then(upstream, connect):
    upstream.will(fail(404), fail(404), whole(shown(trained=2048)), whole({"message": {"content": "Hi"}, "done": True}))
    client = connect(providers={"ollama": {"base_url": upstream.url}})
    with pytest.raises(segue.NotFoundError):
        client.chat("Hello", model="ollama/m")
    client.chat("Hello", model="ollama/m")
    assert upstream.seen[-1].body["options"] == {"num_ctx": 2048}


@pytest.mark.parametrize(
    "providers", [{"ollama": {"api": "openai-chat"}}, {"o": {"like": "ollama", "api": "openai-chat"}}]
)
def test_the_endpoint_that_cuts_prompts_cannot_be_chosen(providers):
    with pytest.raises(segue.ConfigError, match="cuts a long prompt"):
        segue.Client({"providers": providers})


def test_lines_are_the_same_however_they_are_split():
    rng, lines = random.Random(0), [b'{"a":"\xe6\xb5\xb7"}', b"{}", b'{"b":1}']
    data = b"\n\n".join(lines)
    for _ in range(200):
        framer, cuts = JsonLinesFramer(), sorted(rng.sample(range(1, len(data)), 4))
        pieces = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
        assert [line for piece in [*pieces, b""] for line in framer.feed(piece)] == lines
