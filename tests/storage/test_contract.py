"""What every store promises, checked on all four."""

import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from segue.core.bridge import run
from segue.core.messages import Image, Message, Opaque, Origin, Reasoning, Text, ToolCall, ToolResult
from segue.storage import open_store


@pytest.fixture
def store(store_url):
    store = open_store(store_url)
    yield store
    run(store.close())


def user_messages(*texts):
    return [Message("user", text) for text in texts]


def test_create_leaves_an_existing_session_as_it_is(store):
    head = run(store.create("s", "ada", {"model": "a", "none": None}))
    assert (head.id, head.user, head.length, head.fields) == ("s", "ada", 0, {"model": "a", "none": None})
    assert head.created == pytest.approx(time.time(), abs=600)
    assert run(store.create("s", "bob", {"model": "b", "more": 1})) == head
    assert run(store.read("s")) == (head, [])


def test_an_unknown_session_stays_unknown(store):
    run(store.update("s", {"a": 1}))
    run(store.clear("s", {"a": 1}))
    assert not run(store.append("s", "", 0, user_messages("x"), {"a": 1}))
    assert not run(store.delete("s"))
    assert run(store.read("s")) is None
    assert run(store.heads()) == []
    assert run(store.create("s", None, {})).fields == {}


def test_every_kind_of_part_comes_back(store):
    image = Image(bytes(range(256)), "image/png")
    parts = (Reasoning("hm", {"signature": "x"}), ToolCall("1", "f", {"n": [2**70, 0.1, None]}), Opaque({"a": {}}))
    messages = [
        Message("user", (Text("北京\0🙂"), image), pinned=True),
        Message("assistant", parts, Origin("p", "m", time=1.5)),
        Message("tool", (ToolResult("1", (Text("ok"), image)), ToolResult("2", "no", is_error=True))),
    ]
    head = run(store.create("s", None, {}))
    assert run(store.append("s", head.epoch, 0, messages, {}))
    assert run(store.read("s"))[1] == messages


def test_half_a_surrogate_pair_does_not_lose_the_message(store):
    head = run(store.create("s", None, {"system": "a\ud83d\0"}))
    assert head.fields == {"system": "a\ufffd\0"}
    run(store.append("s", head.epoch, 0, [Message("user", ["a\ud83db", Image(b"\xff", "image/png")])], {}))
    (message,) = run(store.read("s"))[1]
    assert message.text in ("a\ud83db", "a\ufffdb")
    assert message.parts[1].data == b"\xff"


def test_any_text_is_a_distinct_id_user_and_holder(store):
    names = ["", "a", "A", "a ", "a\0", "a\0b", "\ud800", "\ufffd", "1", "1.0", "*", "'; --", "$1 $now", "北京"]
    names.append(random.Random(1).randbytes(10_000).hex())
    run(store.create("nobody's", None, {}))
    for name in names:
        run(store.create(name, name, {}))
        assert run(store.lease(name, name, 60))
    for name in names:
        assert [(head.id, head.user) for head in run(store.heads(name))] == [(name, name)]
    assert run(store.read("nobody's"))[0].user is None


def test_append_needs_the_present_epoch_and_length(store):
    epoch = run(store.create("s", None, {})).epoch
    assert run(store.append("s", epoch, 0, user_messages("a", "b"), {"n": 1}))
    for stale in [(epoch, 0), (epoch, 3), ("other", 2)]:
        assert not run(store.append("s", *stale, user_messages("x"), {"n": 2}))
    assert run(store.append("s", epoch, 2, [], {"m": 1}))
    head, messages = run(store.read("s"))
    assert (head.length, head.fields, messages) == (2, {"n": 1, "m": 1}, user_messages("a", "b"))


def test_read_skips_what_the_caller_has_only_within_an_epoch(store):
    epoch = run(store.create("s", None, {})).epoch
    messages = user_messages(*map(str, range(10_000)))
    run(store.append("s", epoch, 0, messages, {}))
    for start in [0, 9_998, 10_000, 10_001]:
        assert run(store.read("s", epoch, start))[1] == messages[start:]
    assert run(store.read("s", "other", 9_998))[1] == messages


def test_clear_begins_an_epoch_and_keeps_other_fields(store):
    old = run(store.create("s", "ada", {"model": "a", "summary": "old"}))
    run(store.append("s", old.epoch, 0, user_messages("a"), {}))
    run(store.clear("s", {"summary": None}))
    head, messages = run(store.read("s"))
    assert (head.length, head.user, head.fields, messages) == (0, "ada", {"model": "a", "summary": None}, [])
    assert not run(store.append("s", old.epoch, 0, user_messages("late"), {}))
    assert run(store.append("s", head.epoch, 0, user_messages("b"), {}))
    assert run(store.read("s", old.epoch, 1))[1] == user_messages("b")


def test_delete_leaves_nothing_for_a_namesake(store):
    old = run(store.create("s", "ada", {"a": 1}))
    run(store.append("s", old.epoch, 0, user_messages("a"), {}))
    assert run(store.delete("s"))
    new = run(store.create("s", "bob", {}))
    assert (new.fields, new.length) == ({}, 0) and new.epoch != old.epoch
    assert run(store.append("s", new.epoch, 0, user_messages("b"), {}))
    assert run(store.read("s"))[1] == user_messages("b")
    assert run(store.heads("ada")) == []


def test_fields_share_nothing_with_the_caller(store):
    fields = {"metadata": {"tags": ["a"]}, "epoch": "a field"}
    run(store.create("s", None, fields)).fields["metadata"]["tags"].append("b")
    fields["metadata"]["tags"].append("c")
    assert run(store.read("s"))[0].fields == {"metadata": {"tags": ["a"]}, "epoch": "a field"}


def test_a_field_that_is_not_json_stores_nothing(store):
    head = run(store.create("s", None, {}))
    with pytest.raises(TypeError):
        run(store.append("s", head.epoch, 0, user_messages("a"), {"good": 1, "bad": object()}))
    assert run(store.read("s")) == (head, [])


def test_heads_lists_the_last_updated_first(store):
    for id, user in [("a", "ada"), ("b", "bob"), ("c", "ada")]:
        run(store.create(id, user, {"id": id, "n": 1}))
    run(store.update("a", {"n": 2}))
    run(store.read("b"))
    assert [head.id for head in run(store.heads())] == ["a", "c", "b"]
    assert [head.fields for head in run(store.heads("ada"))] == [{"id": "a", "n": 2}, {"id": "c", "n": 1}]


def test_a_lease_has_one_holder_until_it_ends(store):
    assert run(store.lease("s", "a", 60))
    run(store.release("s", "b"))
    assert not run(store.lease("s", "b", 60))
    assert run(store.lease("s", "a", 0))  # Renewed, to run out at once.
    assert run(store.lease("s", "b", 60))
    run(store.release("s", "a"))
    assert not run(store.lease("s", "a", 60))
    run(store.release("s", "b"))
    assert run(store.lease("s", "a", 60))


def test_of_many_rivals_one_wins(store):
    async def race():
        heads = await asyncio.gather(*(store.create("s", None, {"n": n}) for n in range(150)))
        assert all(head == heads[0] for head in heads)
        assert sum(await asyncio.gather(*(store.lease("s", str(n), 60) for n in range(150)))) == 1
        assert (
            sum(await asyncio.gather(*(store.append("s", heads[0].epoch, 0, user_messages("x"), {}) for _ in heads)))
            == 1
        )

    asyncio.run(race())


def test_threads_with_their_own_loops_lose_nothing(store):
    async def write(name):
        await store.create("s", None, {})
        for n in range(10):
            stored = False
            while not stored:
                head, messages = await store.read("s")
                assert len(messages) == head.length
                stored = await store.append("s", head.epoch, head.length, user_messages(f"{name}{n}"), {})
            await store.update("s", {name: n})

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda name: asyncio.run(write(name)), "abcd"))
    head, messages = run(store.read("s"))
    assert sorted(message.text for message in messages) == [f"{name}{n}" for name in "abcd" for n in range(10)]
    assert head.fields == dict.fromkeys("abcd", 9)


def test_cancelled_calls_leave_a_store_that_works(store):
    async def cancel():
        epoch = (await store.create("s", None, {})).epoch
        for steps in range(30):
            head, messages = await store.read("s")
            assert len(messages) == head.length == 2 * head.fields.get("turns", 0)
            fields = {"turns": head.length // 2 + 1}
            task = asyncio.create_task(store.append("s", epoch, head.length, user_messages("q", "a"), fields))
            for _ in range(steps):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])

    asyncio.run(cancel())


def test_a_closed_store_opens_again(store):
    run(store.close())
    head = run(store.create("s", None, {}))
    run(store.close())
    assert run(store.heads()) == [head]
