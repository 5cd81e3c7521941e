"""Each feature in each format at two sizes: ten times the input should cost at most about ten times as much.

python -m benchmarks.scale [growth] [interfaces] [endurance]
"""

import asyncio
import functools
import gc
import random
import sys
import tracemalloc
from collections.abc import Callable
from typing import Any

import segue
from benchmarks import conversations, table
from benchmarks.contenders import floor
from benchmarks.contenders.segue import CHAT, MODELS, client, config
from benchmarks.features import clocked
from benchmarks.probes import resident
from benchmarks.runner import interleaved, timed
from benchmarks.shapes import CHUNK
from benchmarks.upstream import Upstream
from benchmarks.workload import functions

Work = Callable[[], object]
_LINEAR = 13
"""Ten, with the 1.3 that is noise."""


def write(text: str) -> str:
    """Write a text."""
    return "Written."


@functools.cache
def _talk(tokens: int) -> list[tuple[Any, str]]:
    turns = [(message.role, message.text) for message in conversations.chat(3, tokens // 65)[0]]
    return [*turns, ("user", "What did Nadia say about the marathon?")]


def history(chat: segue.Client, model: str, tokens: int, **options: Any) -> Work:
    """Every message is new, as in the first call after a restart."""
    turns = _talk(tokens)
    return lambda: chat.chat([segue.Message.of(*turn) for turn in turns], model=model, **options)


def fitted(chat: segue.Client, model: str, tokens: int) -> Work:
    return history(chat, model, tokens, fit_tokens=8000)


def offered(chat: segue.Client, model: str, count: int) -> Work:
    specs = [functions()[0] | {"name": f"tool_{n}"} for n in range(count)]
    return lambda: chat.chat("Hi", model=model, tools=[segue.Tool(**spec) for spec in specs])


def pictured(chat: segue.Client, model: str, size: int) -> Work:
    data = random.Random(0).randbytes(size)
    return lambda: chat.chat(["What is this?", segue.Image(data, "image/png")], model=model)


def streaming(kind: str, chat: segue.Client, model: str, size: int) -> Work:
    def work() -> None:
        with chat.stream(f"<<{kind} {size // len(CHUNK)}>>", model=model, tools=[write]) as stream:
            reply = stream.reply
        said = reply.tool_calls[0].arguments["text"] if reply.tool_calls else reply.reasoning or reply.text
        assert len(said) == size

    return work


def looping(chat: segue.Client, model: str, steps: int) -> Work:
    def work() -> None:
        with (session := chat.session(model=model, tools=[write], max_steps=steps + 1)).stream(
            f"<<loop {steps}>>"
        ) as stream:
            assert len(stream.reply.attempts) == steps + 1
        session.delete()

    return work


def crowded(chat: segue.Client, model: str, count: int) -> Work:
    return lambda: asyncio.run(timed(lambda _: chat.achat("Hi", model=model), count, count))


CASES: dict[str, tuple[Callable[[segue.Client, str, int], Work], int]] = {
    "A history of 1,000,000 tokens, all new": (history, 10**6),
    "The same, fitted to 8,000 with recall": (fitted, 10**6),
    "500 tools, all new": (offered, 500),
    "A 20 MB image": (pictured, 20 << 20),
    "1 MB of text in 20-byte chunks": (functools.partial(streaming, "text"), 10**6),
    "1 MB of reasoning in 20-byte chunks": (functools.partial(streaming, "reasoning"), 10**6),
    "A 5 MB tool argument in 20-byte chunks": (functools.partial(streaming, "call"), 5 * 10**6),
    "The same, emulated": (functools.partial(streaming, "emulated"), 5 * 10**6),
    "A tool loop of 200 steps": (looping, 200),
    "1,000 calls at once": (crowded, 1000),
}


def peak(work: Work) -> float:
    """The most megabytes that `work` has allocated at one time."""
    gc.collect()
    tracemalloc.start()
    work()
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return most / 2**20


def growth(url: str) -> None:
    rows = []
    for title, (make, size) in CASES.items():
        settings = config(url)
        for provider in settings["providers"].values():
            provider["defaults"] = {"tools": "emulated" if "emulated" in title else "native"}
        with segue.Client(settings) as chat:
            works = {(model, n): make(chat, model, n) for model in MODELS.values() for n in (size // 10, size)}
            cost = interleaved({key: clocked(work) for key, work in works.items()}, 3)
            slowest = max(cost[model, size] / cost[model, size // 10] for model in MODELS.values())
            small, large = peak(works[CHAT, size // 10]), peak(works[CHAT, size])
        verdict = f"{slowest:.1f} and {large / small:.1f}: {table.verdict(max(slowest, large / small) <= _LINEAR)}"
        rows.append([title, *(cost[model, size] for model in MODELS.values()), large, verdict])
    table.show(["CPU ms", *MODELS, "Peak MB", "Time (worst format) and memory over a tenth of the input"], rows)


def interfaces(url: str) -> None:
    """A small call through each interface, as a multiple of the floor's whole, async call."""

    def read(model: str) -> object:
        with chat.stream("Hi", model=model) as stream:
            return list(stream.text_stream)

    async def aread(model: str) -> object:
        async with chat.astream("Hi", model=model) as stream:
            return [text async for text in stream.text_stream]

    def awaited(call: Callable[[], Any]) -> Callable[[], float]:
        return clocked(lambda: loop.run(timed(lambda _: call(), 300, 1)))

    with client(url) as chat, asyncio.Runner() as loop:
        loop.get_loop().set_exception_handler(lambda *_: None)  # The floor never closes its session.
        ways: dict[str, Callable[[str], Callable[[], float]]] = {
            "achat": lambda model: awaited(lambda: chat.achat("Hi", model=model)),
            "astream": lambda model: awaited(lambda: aread(model)),
            "chat": lambda model: clocked(lambda: [chat.chat("Hi", model=model) for _ in range(300)]),
            "stream": lambda model: clocked(lambda: [read(model) for _ in range(300)]),
            "batch": lambda model: clocked(lambda: list(chat.batch(["Hi"] * 300, model=model))),
        }
        measures = {(way, api): make(model) for way, make in ways.items() for api, model in MODELS.items()}
        cost = interleaved(measures | {("", ""): awaited(floor.small(url))}, 5)
    rows = [[f"`{way}`", *(cost[way, api] / cost["", ""] for api in MODELS)] for way in ways]
    table.show(["A small call, times the async floor", *MODELS], rows)


def endurance(url: str) -> None:
    sizes = []
    with client(url) as chat:
        for fifth in range(5):
            prompts = ([{"role": "user", "content": f"Question {fifth} {n}"}] for n in range(40_000))
            assert all(isinstance(reply, segue.Reply) for _, reply in chat.batch(prompts, model=CHAT))
            sizes.append(f"{resident():.1f}")
    print(f"MB after each fifth of 200,000 calls: {', '.join(sizes)}.\n")


def main() -> None:
    with Upstream("benchmarks.shapes:ordered") as upstream:
        for part in (endurance, interfaces, growth):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part(upstream.url)


if __name__ == "__main__":
    main()
