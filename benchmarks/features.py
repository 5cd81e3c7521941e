"""Sessions, stores, the ledger, memory and the command, each beside what it is held to.

python -m benchmarks.features [PART ...] [STORE_URL ...] [RECORDINGS.jsonl ...]
"""

import asyncio
import itertools
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

import segue
from benchmarks import conversations, table
from benchmarks.contenders import segue as contender
from benchmarks.runner import environment, interleaved
from benchmarks.upstream import Upstream
from segue.catalog.facts import Facts
from segue.core import bridge
from segue.storage.ledger.backends import SqlLedger
from segue.wire import ReplyBuilder, get_format
from segue.wire.sse import EventStream

EMBEDDER = "local/Xenova/all-MiniLM-L6-v2"


def clocked(
    work: Callable[[], object], times: int = 1, clock: Callable[[], float] = time.process_time
) -> Callable[[], float]:
    """A measure of the milliseconds that `work` takes."""

    def measure() -> float:
        began = clock()
        for _ in range(times):
            work()
        return (clock() - began) * 1000 / times

    return measure


def row(name: str, ours: float, against: str, theirs: float, most: float | None = None) -> list[object]:
    target = f", at most {most:g}: {table.verdict(ours <= most * theirs)}" if most else ""
    return [name, ours, against, theirs, f"{ours / theirs:.2f}{target}"]


def sessions(url: str, folder: str) -> list[list[object]]:
    """A turn in a session that is opened anew each time, with a window of 128,000 tokens."""
    rows = []
    for store, sentences in itertools.product(("memory://", f"sqlite:///{folder}/sessions.db"), (1, 4)):
        client, measures = contender.client(url, store=store), {}
        talk = conversations.chat(5, 5000 * sentences)[0]
        history = [segue.Message.of(talk[n].role, *(m.text for m in talk[n::10_000])) for n in range(10_000)]
        questions = itertools.cycle(message.text for message in conversations.chat(6, 200)[0][::2])
        for count in (1000, 10_000):
            id = f"{count} {sentences}"
            client.session(id, model=contender.CHAT).add(history[:count])
            turn = lambda id=id, c=client, q=questions: c.session(id, fit_tokens=102_400).send(next(q))  # noqa: E731
            measures[count] = clocked(turn, 20)
        cost = interleaved(measures, 5)
        size = client.session(id).tokens // 10_000
        name = f"A turn after 10,000 messages of {size} tokens, {store.partition(':')[0]}"
        rows.append(row(name, cost[10_000], "after 1,000", cost[1000], 2))
        client.close()
    return rows


def ledger(url: str, folder: str) -> list[list[object]]:
    """A report over a million records, beside the query that gives only counts and sums."""
    rng = random.Random(1)
    with contender.client(url, store=f"sqlite:///{folder}/ledger.db") as client:
        book = SqlLedger(client.router.backends.database())  # type: ignore[arg-type]
        for start in range(0, 10**6, 50_000):
            records = [
                segue.Attempt(
                    time=1.8e9 + n * 2.5,
                    model=f"p/m{rng.randrange(8)}",
                    purpose=rng.choice(["main", "main", "summary", "memory"]),
                    user=f"u{rng.randrange(100)}",
                    outcome="ok" if rng.random() < 0.97 else "server",
                    usage=segue.Usage(rng.randrange(9000), rng.randrange(900)),
                    cost=rng.randrange(10**5) / 1e7,
                    latency=rng.lognormvariate(0.5, 0.8),
                )
                for n in range(start, start + 50_000)
            ]
            bridge.run(book.write(records))
        bare, rows = sqlite3.connect(f"{folder}/ledger.db"), []
        sums = "COUNT(*), SUM(errors), SUM(picos), SUM(input), SUM(output), SUM(cache_read), AVG(latency)"
        for by in ("purpose", "user"):
            query = f'SELECT "{by}", {sums} FROM segue_ledger GROUP BY "{by}"'
            measures = {
                "ours": clocked(lambda by=by: client.usage(by)),
                "bare": clocked(lambda q=query: bare.execute(q).fetchall()),
            }
            cost = interleaved(measures, 3)
            rows.append(row(f"A report by {by} over a million records", cost["ours"], "bare SQL", cost["bare"], 2))
    return rows


def overhead(url: str, folder: str) -> list[list[object]]:
    """A small call with a SQLite ledger and metrics, beside one whose record nobody reads."""
    full, bare = contender.client(url, store=f"sqlite:///{folder}/calls.db"), contender.client(url)
    bare.router.accounts.report = lambda record: None  # type: ignore[method-assign]
    assert full.metrics

    async def calls(client: segue.Client) -> None:
        for _ in range(2000):
            await client.achat("Hi", model=contender.CHAT)
        await client.router.accounts.flush()

    cost = interleaved({client: clocked(lambda c=client: asyncio.run(calls(c))) for client in (full, bare)}, 7)
    return [row("A small call with ledger and metrics", cost[full] / 2000, "without", cost[bare] / 2000, 1.25)]


def memory(url: str, folder: str) -> list[list[object]]:
    """A search of one user's 100,000 memories, in time on the clock."""
    import numpy

    from segue.local import embedder

    vectors = numpy.random.default_rng(1).standard_normal((100_000, 384), "float32")
    vectors /= numpy.linalg.norm(vectors, axis=1, keepdims=True)
    said = [message.text[:120] for message in conversations.chat(7, 5000)[0]]
    memories = [segue.Memory(str(n), f"{said[n % len(said)]} ({n})") for n in range(100_000)]
    with contender.client(url, store=f"sqlite:///{folder}/memory.db", purposes={"embed": EMBEDDER}) as client:
        for at in range(0, len(memories), 10_000):
            bridge.run(
                client.memory.store.put("ada", EMBEDDER, memories[at : at + 10_000], list(vectors[at : at + 10_000]))
            )
        query = "What did Nadia say about the marathon, and about number 4711?"

        def floor() -> object:
            vector = numpy.asarray(embedder.embed(EMBEDDER.removeprefix("local/"), [query], True)[0][0], "float32")
            return numpy.argpartition(vectors @ vector, -5)[-5:]

        assert any("(4711)" in found.text for found in client.memory.search(query, user="ada"))
        works = {"ours": lambda: client.memory.search(query, user="ada"), "bare": floor}
        cost = interleaved({name: clocked(work, 20, time.perf_counter) for name, work in works.items()}, 5)
    return [row("A search of 100,000 memories, on the clock", cost["ours"], "numpy and the embedder", cost["bare"], 2)]


def stores(url: str, folder: str) -> list[list[object]]:
    """A short session's turn on each store, beside a single call with the same messages."""
    rows, talk = [], conversations.chat(8, 50)[0]
    for store in ("memory://", f"sqlite:///{folder}/turns.db", *(given for given in sys.argv if "://" in given)):
        with contender.client(url, store=store) as client:
            (session := client.session(model=contender.CHAT)).add(talk)
            works = {
                "turn": lambda s=session: s.send("Hi"),
                "call": lambda c=client: c.chat([*talk, "Hi"], model=contender.CHAT),
            }
            cost = interleaved({name: clocked(work, 50) for name, work in works.items()}, 5)
            session.delete()
        rows.append(row(f"A stored turn, {store.partition(':')[0]}", cost["turn"], "a single call", cost["call"]))
    return rows


def command(url: str, folder: str) -> list[list[object]]:
    """`segue ask`, with its SQLite ledger, beside a script that asks through the openai SDK."""
    (file := Path(folder, "segue.yaml")).write_text(
        json.dumps(contender.config(url, store=f"sqlite:///{folder}/ask.db"))
    )
    script = f"from benchmarks.contenders.openai import small_sync; small_sync({url!r})()"
    ask = ["-m", "segue", "ask", "--config", str(file), "-m", contender.CHAT, "Hi"]

    def timing(*argv: str) -> Callable[[], float]:
        def run() -> None:
            subprocess.run([sys.executable, *argv], env=environment(url), input=b"", capture_output=True, check=True)

        return clocked(run, 3, lambda: sum(os.times()[2:4]))

    cost = interleaved({"ours": timing(*ask), "sdk": timing("-c", script)}, 5)
    return [row("`segue ask`, start to end", cost["ours"], "an openai script", cost["sdk"])]


def recorded(url: str, folder: str) -> list[list[object]]:
    """Reading real replies, from JSON lines with `api`, `body` and `stream`, beside only parsing their JSON."""
    lines = [line for name in sys.argv if name.endswith(".jsonl") for line in Path(name).read_bytes().splitlines()]
    records = [r for r in map(json.loads, lines) if r["api"] in contender.MODELS and "error" not in r["expect"]]
    bodies = [(get_format(r["api"]), r["stream"], r["body"].encode()) for r in records]

    def pieces(stream: bool, body: bytes) -> list[bytes]:
        return (framer := EventStream()).feed(body) + framer.feed(b"") if stream else [body]

    def read() -> None:
        for format, stream, body in bodies:
            decoder = format.decoder(draft := ReplyBuilder(Facts(), {}))
            for piece in pieces(stream, body):
                (decoder.event if stream else decoder.whole)(piece)
            draft.close()

    def parse() -> None:
        for _, stream, body in bodies:
            for piece in pieces(stream, body):
                msgspec.json.decode(b"0" if piece == b"[DONE]" else piece)

    cost = interleaved({"ours": clocked(read), "bare": clocked(parse)}, 5) if bodies else {}
    return (
        [row(f"Reading {len(bodies):,} recorded replies", cost["ours"], "parsing their JSON", cost["bare"])]
        if cost
        else []
    )


def main() -> None:
    every = (sessions, stores, ledger, overhead, memory, command, recorded)
    cases = [case for case in every if case.__name__ in sys.argv] or every
    with Upstream(pieces=["Fine."]) as upstream, tempfile.TemporaryDirectory() as folder:
        rows = [line for case in cases for line in case(upstream.url, folder)]
    table.show(["CPU ms unless marked", "Segue", "Beside", "ms", "Ratio"], rows, "Medians of interleaved rounds.")


if __name__ == "__main__":
    main()
