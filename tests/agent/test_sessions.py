"""Sessions on every store: what they keep, and how senders take turns."""

import asyncio
import random
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import segue
from segue.core import bridge
from tests.endpoints import PNG, config, refusals
from tests.upstream import call, says


def echo(seen, delay=0):
    return says(f"re {seen.body['messages'][-1]['content']}", delay=delay)


def texts(session):
    return [message.text for message in session.messages]


def test_a_reopened_session_has_its_history_model_system_prompt_and_style(referee, connect, store_url):
    def lookup(query: str) -> list:
        return ["FACT-result", segue.Image(data=PNG, media_type="image/png")]

    client = connect(config(referee, store=store_url))
    session = client.session("ada-1", model="anthropic", system="FACT-system", tools=[lookup], user="ada")
    session.metadata["style"] = "FACT-style"
    session.send("FACT-first [call]")
    assert [change.kind for change in session.preview("deepseek")] == ["reasoning", "media"]
    assert (session.preview("deepseek"), len(referee.log)) == (session.switch("deepseek"), 2)
    if store_url != "memory://":
        client = connect(config(referee, store=store_url))
    again = client.session("ada-1", model="anthropic", tools=[lookup])
    assert again.messages == session.messages
    reply = again.send("More")
    assert (reply.model, reply.attempts[0].user, reply.attempts[0].session) == (
        "deepseek/deepseek-v4-pro",
        "ada",
        "ada-1",
    )
    assert {"FACT-system", "FACT-style", "FACT-first", "FACT-result"} <= set(referee.log[-1]["facts"])
    again.switch("anthropic")
    again.send("Back")
    assert (len(referee.log[-1]["thoughts"]), referee.log[-1]["images"], refusals(referee)) == (2, 1, [])
    assert str(referee.log[-1]["body"]).count("cache_control") == 2


def test_fork_clear_delete_and_list(connect, upstream, store_url):
    upstream.will(echo)
    client = connect(upstream.config(store=store_url))
    session = client.session("a", model="chat/m", system="S", metadata={"topic": "x"})
    assert (client.sessions(), session.messages, session.metadata) == ([], [], {"topic": "x"})
    session.send("1")
    fork = session.fork("b")
    fork.send("2")
    fork.metadata["topic"] = "y"
    with pytest.raises(segue.SessionError, match="already"):
        session.fork("b")
    assert (texts(session), texts(fork)) == (["1", "re 1"], ["1", "re 1", "2", "re 2"])
    session.clear()
    session.send("3")
    assert [message["content"] for message in upstream.seen[-1].body["messages"]] == ["S", "3"]
    assert (session.metadata, fork.metadata) == ({"topic": "x"}, {"topic": "y"})
    assert [(head.id, head.length) for head in client.sessions()] == [("a", 2), ("b", 4)]
    assert (fork.delete(), fork.delete(), len(client.sessions())) == (True, False, 1)


@pytest.mark.parametrize(
    "use",
    [
        lambda s: s.send("Hi"),
        lambda s: s.messages,
        lambda s: s.switch("chat/n"),
        lambda s: s.fork(),
        lambda s: s.clear(),
        lambda s: s.delete(),
    ],
)
def test_another_user_cannot_touch_a_session(client, use):
    client.session("s", model="chat/m", user="ada").send("Secret")
    with pytest.raises(segue.SessionError, match="does not belong"):
        use(client.session("s", user="bob"))
    assert (client.sessions("bob"), len(client.session("s").messages)) == ([], 2)


def test_opening_a_session_does_no_io(connect, tmp_path):
    connect(store=f"sqlite:///{tmp_path}/s.db").session("s")
    assert list(tmp_path.iterdir()) == []


def test_tasks_and_threads_take_turns(connect, upstream, store_url):
    upstream.will(lambda seen: echo(seen, 0.002))
    client = connect(upstream.config(store=store_url))

    async def tasks(name):
        await asyncio.gather(*(client.session("s", model="chat/m").asend(f"{name}{n}") for n in range(5)))

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda name: asyncio.run(tasks(name)), "abc"))
    said = texts(client.session("s"))
    assert said[1::2] == [f"re {text}" for text in said[::2]]
    assert [text for text in said if text[0] == "a"] == [f"a{n}" for n in range(5)]
    assert (len(said), upstream.most_busy) == (30, 1)


def test_a_long_turn_renews_its_lease_and_a_waiter_times_out_clearly(connect, upstream, sqlite_url):
    upstream.will(says(delay=3))
    settings = {"store": sqlite_url, "sessions": {"lease": 1, "lock_timeout": 1.8}}
    first, second = (connect(upstream.config(**settings)).session("s", model="chat/m") for _ in range(2))
    with ThreadPoolExecutor(1) as threads:
        slow = threads.submit(first.send, "Slow")
        while not upstream.seen:
            time.sleep(0.01)
        second.switch("chat/n")
        with pytest.raises(segue.SessionError, match="busy"):
            second.send("Impatient")
        slow.result()
    assert (texts(second), second.model) == (["Slow", "ok"], "chat/n")


def test_a_turn_whose_session_was_changed_under_it_stores_nothing(client, upstream):
    session = client.session("s", model="chat/m")
    session.send("1")
    upstream.will(lambda seen: segue.core.bridge.run(client.repository.store.clear("s", {})) or says())
    with pytest.raises(segue.SessionError, match="changed or deleted"):
        session.send("2")
    assert session.messages == []


SENDER = """
import itertools, sys, segue
def note(text: str) -> str:
    return text
session = segue.Client({config!r}).session("s", model="chat/m", tools=[note])
for n in itertools.islice(itertools.count(), {turns}):
    session.send(f"{{sys.argv[1]}}-{{n}}")
    print(f"{{sys.argv[1]}}-{{n}}", flush=True)
"""


def one_tool_step(seen):
    last = seen.body["messages"][-1]
    return echo(seen) if last["role"] == "tool" else says("", call("note", {"text": last["content"]}, last["content"]))


def sender(config, name, turns=None):
    code = SENDER.format(config=config, turns=turns)
    return subprocess.Popen([sys.executable, "-c", code, name], stdout=subprocess.PIPE, text=True)


def whole_turns(session):
    messages = session.messages
    turns = [messages[at : at + 4] for at, message in enumerate(messages) if message.role == "user"]
    shaped = [turn for turn in turns if [m.role for m in turn] == ["user", "assistant", "tool", "assistant"]]
    return [turn[0].text for turn in shaped if turn[3].text == f"re {turn[0].text}"]


def test_four_processes_lose_and_interleave_nothing(connect, upstream, shared_store_url):
    upstream.will(one_tool_step)
    config = upstream.config(store=shared_store_url)
    senders = [sender(config, name, 15) for name in "abcd"]
    returned = [text for process in senders for text in process.communicate()[0].split()]
    session = connect(config).session("s")
    assert (sorted(whole_turns(session)), len(session.messages)) == (sorted(returned), 240)


def test_kill_9_loses_no_returned_turn_and_no_stored_step(connect, upstream, database_url):
    upstream.will(one_tool_step)
    config, rng, returned = upstream.config(store=database_url, sessions={"lease": 0.3}), random.Random(9), []
    for n in range(8):
        process = sender(config, f"p{n}")
        returned.append(process.stdout.readline().strip())
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        returned += process.stdout.read().split()
        process.communicate()
    session = connect(config).session("s")
    assert set(returned) <= set(whole_turns(session))
    # A result that the provider was shown had been stored first.
    shown = {seen.body["messages"][-1].get("tool_call_id") for seen in upstream.seen} - {None}
    assert shown <= {message.parts[0].call_id for message in session.messages if message.role == "tool"}
    assert session.send("Still there?").text.startswith("re ")


@pytest.mark.parametrize(
    "part", [segue.Text(None), segue.ToolCall("a", "f", "{}"), segue.ToolCall("a", "f", {"x": len})]
)
def test_a_message_that_could_not_be_read_back_is_never_stored(connect, upstream, sqlite_url, part):
    session = connect(upstream.config(store=sqlite_url)).session("s", model="chat/m")
    for method in (session.add, session.send):
        with pytest.raises(segue.InputError, match="malformed"):
            method(["Hi", segue.Message.of("assistant", part)])
    assert (connect(upstream.config(store=sqlite_url)).session("s").messages, upstream.seen) == ([], [])


def test_the_history_shares_nothing_with_what_was_added(client):
    session, arguments = client.session(model="chat/m"), {"x": [1]}
    session.add(["Hi", segue.Message.of("assistant", segue.ToolCall("a", "f", arguments))])
    arguments["x"].append(2)
    assert session.messages[1].tool_calls[0].arguments == {"x": [1]}


def test_bad_settings_a_blank_message_and_a_switch_to_nothing_are_refused(client, upstream):
    for name, value in (
        ("max_steps", 0),
        ("max_steps", 1.5),
        ("tool_timeout", "3"),
        ("approve", True),
        ("metadata", 3),
    ):
        with pytest.raises(segue.InputError, match=name):
            client.session(**{name: value})
    session = client.session(model="chat/m", max_steps=None, max_result_tokens=None)
    session.send("Hi")
    for method, value in ((session.send, ""), (session.switch, ""), (session.switch, None)):
        with pytest.raises(segue.InputError):
            method(value)
    assert (session.model, len(upstream.seen)) == ("chat/m", 1)


def store_fields(client, id, fields):
    bridge.run(client.repository.store.update(id, fields))


def test_a_fork_keeps_fields_that_this_version_does_not_know(client):
    client.session("a").add("Hello")
    store_fields(client, "a", {"future": 1})
    client.session("a").fork("b")
    assert {head.id: head.fields for head in client.sessions()}["b"] == {"model": None, "system": None, "future": 1}


def test_a_damaged_field_does_not_lock_the_messages_away(client):
    client.session("a").add("Hello")
    store_fields(client, "a", {"fit": {"layout": 7}})
    assert texts(client.session("a")) == ["Hello"]


def test_deeply_nested_arguments_reach_the_tool(client, upstream):
    upstream.will(says(None, call("t", '{"a":' + "[" * 700 + "]" * 700 + "}"), finish="tool_calls"), says())
    tool = segue.Tool("t", "Takes anything.", {"type": "object"}, lambda **_: "ran")
    client.session(model="chat/m", tools=[tool]).send("Go")
    assert upstream.seen[-1].body["messages"][-1]["content"] == "ran"
