"""Work that is done in steps, or in a thread, gives what the plain way would."""

import base64
import random
import subprocess
import sys

from segue.core.base64 import decode_base64
from segue.core.json import dumps, dumps_in_steps


def test_no_cut_through_large_media_changes_it(monkeypatch):
    monkeypatch.setattr("segue.core.base64.MANY_BYTES", 15)
    for size in range(150):
        data = random.Random(size).randbytes(size)
        assert decode_base64(base64.encodebytes(data).decode()) == data
        assert decode_base64(base64.urlsafe_b64encode(data).decode().rstrip("="), url_safe=True) == data


def test_a_body_is_the_same_in_steps():
    rng = random.Random(0)
    values = [None, [], {}, "", "half \ud800", b"bytes", [1], [[], {"a": [1.0, True]}, "é"], {"a": [1, 2]}, (1, 2)]
    for _ in range(200):
        body = {f'"{number}': rng.choice(values) for number in range(rng.randrange(4))}
        assert dumps_in_steps(body) == dumps(body)


def test_a_long_request_still_works_in_a_thread_that_outlives_the_main_one(upstream):
    program = f"""
import threading, segue
client = segue.Client({upstream.config()!r})
def call():
    threading.main_thread().join()
    print(client.chat([segue.Message("user", "Hi")] * 3000, model="chat/m").text)
client.chat("Hi", model="chat/m")
threading.Thread(target=call).start()
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60).stdout == "ok\n"
