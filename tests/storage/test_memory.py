"""The memory store's bounds."""

from segue.core.bridge import run
from segue.core.messages import Message
from segue.storage import open_store


def fill(store, id, count=1):
    head = run(store.create(id, None, {}))
    assert run(store.append(id, head.epoch, head.length, [Message("user", "x")] * count, {}))


def ids(store):
    return "".join(sorted(head.id for head in run(store.heads())))


def test_it_keeps_the_message_objects_themselves():
    store, message = open_store("memory://"), Message("user", "x")
    run(store.append("s", run(store.create("s", None, {})).epoch, 0, [message], {}))
    assert run(store.read("s"))[1][0] is message


def test_it_evicts_the_least_recently_used_that_is_not_leased(caplog):
    store = open_store("memory://?max_sessions=3")
    for id in "abc":
        fill(store, id)
    run(store.lease("a", "holder", 60))
    run(store.read("b"))
    fill(store, "d")
    assert ids(store) == "abd"
    assert [(record.name, record.levelname, record.args) for record in caplog.records] == [("segue", "WARNING", ("c",))]


def test_the_message_bound_counts_what_is_held_now():
    store = open_store("memory://?max_sessions=9&max_messages=4")
    fill(store, "a", 2)
    fill(store, "b", 2)
    run(store.clear("a", {}))
    run(store.delete("b"))
    fill(store, "c", 4)
    assert ids(store) == "ac"
    fill(store, "d", 5)  # The session being written stays, whatever its size.
    assert ids(store) == "d"
