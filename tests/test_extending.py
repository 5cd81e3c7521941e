"""A store and a format of one's own can be written with the names that `segue` exports, and no others."""

import json
import time

import pytest
from msgspec.structs import replace

import segue
from tests.upstream import sse, whole


class DictStore:
    def __init__(self):
        self.heads_by_id, self.rows = {}, {}

    async def create(self, id, user, fields):
        self.rows.setdefault(id, [])
        return self.heads_by_id.setdefault(
            id, segue.Head(id=id, epoch="1", created=time.time(), user=user, fields=fields)
        )

    async def read(self, id, epoch="", start=0):
        if id not in self.rows:
            return None
        rows = self.rows[id][start if epoch == self.heads_by_id[id].epoch else 0 :]
        return self.heads_by_id[id], [segue.decode_message(row) for row in rows]

    async def append(self, id, epoch, length, messages, fields):
        if (epoch, length) != (self.heads_by_id[id].epoch, len(self.rows[id])):
            return False
        self.rows[id] += map(segue.encode_message, messages)
        await self.update(id, fields)
        return True

    async def update(self, id, fields):
        head = self.heads_by_id[id]
        self.heads_by_id[id] = replace(
            head, length=len(self.rows[id]), fields=head.fields | json.loads(json.dumps(fields))
        )

    async def lease(self, id, holder, seconds):
        return True

    async def release(self, id, holder):
        pass

    async def close(self):
        pass


class WordsDecoder:
    def __init__(self, builder: segue.ReplyBuilder):
        self.builder = builder

    def event(self, data):
        event = json.loads(data)
        self.builder.add_text(event.get("words", ""))
        if "end" in event:
            self.builder.usage = segue.Usage(3, 2)
            self.builder.finish(event["end"], {"done": "stop"})

    whole = event


def encode_words(view: segue.View, model: segue.Model, stream: bool):
    return {"name": model.id, "lines": [f"{message.role}: {message.text}" for message in view.messages]}


@pytest.mark.parametrize("name", segue.__all__)
def test_every_exported_name_is_segues_own(name):
    value = getattr(segue, name)
    assert getattr(value, "__module__", "typing").partition(".")[0] in ("segue", "typing", "types")


def test_a_store_of_ones_own_carries_a_session_to_another_client(upstream):
    store = DictStore()
    for text in ("first", "second"):
        with segue.Client(upstream.config(), store=store) as client:
            client.session("s", model="chat/m", system="Be brief.").send(text)
    assert [message["content"] for message in upstream.seen[-1].body["messages"]] == [
        "Be brief.",
        "first",
        "ok",
        "second",
    ]


def test_a_format_of_ones_own_is_called_whole_and_streamed(upstream, connect):
    format = segue.Format(name="words", url=lambda base, *_: f"{base}/say", encode=encode_words, decoder=WordsDecoder)
    segue.register_format(format)
    client = connect(upstream.config(providers={"own": {"api": "words"}}))
    upstream.will(whole({"words": "Hi there", "end": "done"}), sse({"words": "Hi"}, {"words": " there", "end": "done"}))
    reply = client.chat("Hello", model="own/m")
    assert (reply.text, reply.stop, reply.usage.input) == ("Hi there", "stop", 3)
    assert list(client.stream("Hello", model="own/m").text_stream) == ["Hi", " there"]
    assert upstream.seen[0].body == {"name": "m", "lines": ["user: Hello"]}
