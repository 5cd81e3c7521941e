"""Stores that processes share, fork with and die on."""

import random
import subprocess
import sys
import time

from segue.core.bridge import run
from segue.storage import open_store

PRELUDE = """
import os, sys
from segue.core.bridge import run
from segue.core.messages import Message
from segue.storage import open_store

store = open_store(sys.argv[1])

def turn(name, n):
    while True:
        head = run(store.create("s", None, {}))
        pair = [Message("user", f"{name}{n}"), Message("assistant", f"{name}{n}")]
        if run(store.append("s", head.epoch, head.length, pair, {name: n})):
            return head.length + 2
"""


def python(code, *args):
    command = [sys.executable, "-c", PRELUDE + code, *args]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def stored(url):
    store = open_store(url)
    head, messages = run(store.read("s"))
    run(store.close())
    texts = [message.text for message in messages]
    assert len(texts) == head.length and texts[::2] == texts[1::2]
    return head, texts[::2]


def test_four_processes_start_on_an_empty_store_at_once(shared_store_url):
    code = "print(flush=True); sys.stdin.read()\nfor n in range(20): turn(sys.argv[2], n)"
    writers = [python(code, shared_store_url, name) for name in "abcd"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    for writer in writers:
        with writer:
            assert writer.wait(60) == 0
    head, turns = stored(shared_store_url)
    assert sorted(turns) == sorted(f"{name}{n}" for name in "abcd" for n in range(20))
    assert head.fields == dict.fromkeys("abcd", 19)


def test_a_killed_process_loses_no_append_that_returned(shared_store_url):
    moments = random.Random(1)
    for _ in range(3):
        with python("while True: print(turn('a', 0), flush=True)", shared_store_url) as writer:
            first = writer.stdout.readline()
            time.sleep(moments.random() / 20)
            writer.kill()
            returned = int((first + writer.stdout.read()).split()[-1])
        assert stored(shared_store_url)[0].length in (returned, returned + 2)


def test_a_forked_child_goes_on_after_its_parent_closes(shared_store_url):
    code = """
turn("parent", 0)
(wrote, tell_wrote), (closed, tell_closed) = os.pipe(), os.pipe()
if os.fork() == 0:
    turn("child", 0)
    os.write(tell_wrote, b".")
    os.read(closed, 1)
    turn("child", 1)
    os._exit(0)
os.close(tell_wrote)
os.read(wrote, 1)
turn("parent", 1)
run(store.close())
os.write(tell_closed, b".")
os.wait()
"""
    with python(code, shared_store_url) as parent:
        assert parent.wait(60) == 0
    assert stored(shared_store_url)[1] == ["parent0", "child0", "parent1", "child1"]
