"""The time of a search in long-term memory."""

import asyncio
import time
from typing import Any

import segue
from benchmarks import conversations
from benchmarks.contenders.segue import open_client
from benchmarks.features import Comparison, Setup
from benchmarks.harness.timing import make_timer, measure_in_turns

_EMBEDDER = "local/Xenova/all-MiniLM-L6-v2"
_DIMENSIONS = 384
_USER = "ada"
_QUERY = "What did Nadia say about the marathon, and about number 4711?"
_RESULTS = 5
_MEMORY_LENGTH = 120
_MEMORIES_PER_WRITE = 10_000


def measure_memory_search(setup: Setup) -> list[Comparison]:
    """Compare a search of one user's 100,000 memories with embedding the query and multiplying it in numpy."""
    import numpy  # Only this part needs the `memory` extra.

    count = setup.choose_size(100_000)
    vectors = numpy.random.default_rng(1).standard_normal((count, _DIMENSIONS), "float32")
    vectors /= numpy.linalg.norm(vectors, axis=1, keepdims=True)
    store_url = setup.build_sqlite_url("memory")

    with open_client(setup.upstream_url, store=store_url, purposes={"embed": _EMBEDDER}) as client:
        asyncio.run(_store_memories(client, vectors))

        def search() -> list[segue.Memory]:
            return client.memory.search(_QUERY, user=_USER)

        def search_by_hand() -> object:
            query_vector = numpy.asarray(client.embed(_QUERY).vectors[0], "float32")
            return numpy.argpartition(vectors @ query_vector, -_RESULTS)[-_RESULTS:]

        assert any("(4711)" in memory.text for memory in search())
        timers = {
            "segue": make_timer(search, repeats=20, clock=time.perf_counter),
            "numpy": make_timer(search_by_hand, repeats=20, clock=time.perf_counter),
        }
        costs = measure_in_turns(timers, setup.choose_rounds(5))
    title = f"A search of {count:,} memories, on the clock"
    return [Comparison(title, costs["segue"], "numpy and the embedder", costs["numpy"])]


async def _store_memories(client: segue.Client, vectors: Any) -> None:
    """Put a memory for each vector straight into the store, because embedding them all would take minutes."""
    texts = [message.text[:_MEMORY_LENGTH] for message in conversations.chat(7, 5000).messages]
    memories = [segue.Memory(str(number), f"{texts[number % len(texts)]} ({number})") for number in range(len(vectors))]
    for start in range(0, len(memories), _MEMORIES_PER_WRITE):
        end = start + _MEMORIES_PER_WRITE
        await client.memory.store.put(_USER, _EMBEDDER, memories[start:end], list(vectors[start:end]))
