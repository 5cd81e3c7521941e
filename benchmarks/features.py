"""Sessions, the ledger and memory, each beside what it is held to.

python -m benchmarks.features [sessions] [ledger] [overhead] [memory]
"""

import asyncio
import itertools
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable

import segue
from benchmarks import conversations, table
from benchmarks.contenders import segue as contender
from benchmarks.runner import interleaved
from benchmarks.upstream import Upstream
from segue.core import bridge
from segue.telemetry.ledger import SqlLedger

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


def row(name: str, ours: float, against: str, theirs: float, most: float) -> list[object]:
    return [
        name,
        ours,
        against,
        theirs,
        f"{ours / theirs:.2f}, at most {most:g}: {table.verdict(ours <= most * theirs)}",
    ]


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


def main() -> None:
    cases = [case for case in (sessions, ledger, overhead, memory) if case.__name__ in sys.argv[1:] or not sys.argv[1:]]
    with Upstream(pieces=["Fine."]) as upstream, tempfile.TemporaryDirectory() as folder:
        rows = [line for case in cases for line in case(upstream.url, folder)]
    table.show(["CPU ms unless marked", "Segue", "Beside", "ms", "Ratio"], rows, "Medians of interleaved rounds.")


if __name__ == "__main__":
    main()
