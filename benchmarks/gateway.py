"""The gateway's cost beside the floor and the peers: `python -m benchmarks.gateway`."""

import argparse
import asyncio
import contextlib
import functools
import itertools
import json
import resource
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import aiohttp

from benchmarks import table
from benchmarks.contenders.segue import MODELS
from benchmarks.environments import Unavailable
from benchmarks.gateways import NAMES, Running
from benchmarks.runner import interleaved
from benchmarks.upstream import Upstream
from benchmarks.workload import ANSWER, LONG_NEEDS, MODEL, PROMPT, SMALL, history, tools

Asking = Callable[[int], tuple[str, bytes]]
"""The path and the body of the request with a number."""

_WORDS = [f" word{n}" for n in range(500)]
_NUMBERS = itertools.count()
_PATHS = {
    "openai-chat": "/v1/chat/completions",
    "openai-responses": "/v1/responses",
    "anthropic-messages": "/v1/messages",
}


class WrongReply(Exception):
    pass


def numbered(body: Any, path: str = _PATHS["openai-chat"]) -> Asking:
    """Requests that differ wherever the body has `@@`."""
    data = json.dumps(body).encode()
    return lambda number: (path, data.replace(b"@@", b"%d" % number))


def long(anew: bool) -> Asking:
    """A conversation's next turn, or with `anew` a history of which no message has been seen before."""
    messages = history()
    for message in messages if anew else messages[-1:]:
        message["content"] += "@@"
    return numbered({"model": MODEL, "messages": messages, "tools": tools()})


def across(inbound: str, backend: str) -> Asking:
    if inbound == "gemini":
        return numbered({"contents": [{"parts": [{"text": PROMPT}]}]}, f"/v1beta/models/{backend}:generateContent")
    said = {"input": PROMPT, "store": False} if inbound == "openai-responses" else {"messages": SMALL}
    return numbered({"model": backend, **said}, _PATHS[inbound])


SHORT = numbered({"model": MODEL, "messages": [{"role": "user", "content": f"{PROMPT} @@"}]})
STREAMED = numbered({"model": MODEL, "messages": SMALL, "stream": True})


async def load(
    port: int, headers: Any, asking: Asking, ending: str, at_once: int, seconds: float, most: float = 1e9
) -> list[float]:
    """Each request's seconds. Every reply must hold `ending`."""
    taken: list[float] = []
    headers, connector = headers | {"content-type": "application/json"}, aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers, connector=connector) as session:
        until = time.monotonic() + seconds

        async def work() -> None:
            while True:
                path, body = asking(next(_NUMBERS))
                began = time.perf_counter()
                async with session.post(path, data=body) as response:
                    if ending.encode() not in (data := await response.read()):
                        raise WrongReply(f"A wrong reply: {response.status} {data[-300:]!r}")
                taken.append(time.perf_counter() - began)
                if time.monotonic() > until or len(taken) >= most:
                    return

        await asyncio.gather(*(work() for _ in range(at_once)))
    return taken


def cpu(gateway: Running, asking: Asking, ending: str, seconds: float) -> float:
    """CPU seconds a request, with 16 at a time."""
    began = gateway.cpu()
    count = len(asyncio.run(load(gateway.port, gateway.headers, asking, ending, 16, seconds)))
    time.sleep(0.25)  # The ledger's last batch counts too.
    return (gateway.cpu() - began) / count


def latency(port: int, headers: Any, seconds: float) -> float:
    return statistics.median(asyncio.run(load(port, headers, SHORT, ANSWER[-1], 1, seconds))) * 1000


@contextlib.contextmanager
def started(names: list[str], **script: Any) -> Iterator[tuple[Upstream, dict[str, Running]]]:
    with Upstream(**script) as upstream, contextlib.ExitStack() as stack:
        yield upstream, {name: stack.enter_context(Running(name, upstream.url)) for name in names}
        if strays := set(upstream.stats().strays) - {"GET /v1/models"}:  # LiteLLM asks the upstream for its list.
            raise SystemExit(f"A contender tried to fetch something, and was refused: {sorted(strays)}")


def beside_peers(names: list[str], rounds: int, seconds: float) -> None:
    rows: list[list[object]] = []
    notes = [f"Medians of {rounds} interleaved rounds."]

    def add(title: str, figures: dict[str, float], sign: str, targets: dict[str, float]) -> None:
        rows.append([title, *map(figures.get, names), table.judged(figures, targets, sign)])

    def costs(gateways: dict[str, Running], asking: Asking, ending: str) -> dict[str, float]:
        return interleaved({n: functools.partial(cpu, g, asking, ending, seconds) for n, g in gateways.items()}, rounds)

    def rates(gateways: dict[str, Running], asking: Asking) -> dict[str, float]:
        return {name: 1 / cost for name, cost in costs(gateways, asking, ANSWER[-1]).items()}

    with started(names, pieces=ANSWER) as (upstream, gateways):
        add(
            "Requests per core-second, small",
            rates(gateways, SHORT),
            "≥",
            {"floor": 0.4, "portkey": 6, "litellm-proxy": 35},
        )
        ways = {"direct": (int(upstream.url.rpartition(":")[2]), {})} | {
            n: (g.port, g.headers) for n, g in gateways.items()
        }
        waits = interleaved({name: functools.partial(latency, *way, seconds / 2) for name, way in ways.items()}, rounds)
        add("Added latency, median, ms", {name: waits[name] - waits["direct"] for name in names}, "≤", {"floor": 2.5})
        add("Memory, MB", {name: gateway.resident() for name, gateway in gateways.items()}, "≤", {"portkey": 0.5})
    with started(names, pieces=ANSWER, needs=LONG_NEEDS) as (_, gateways):
        add("Requests per core-second, 205 KB", rates(gateways, long(False)), "≥", {"floor": 0.5})
        add("The same, no message seen before", rates(gateways, long(True)), "≥", {"floor": 0.5})
    with started(names, pieces=_WORDS, gap=0.001) as (_, gateways):
        for name in names[2:]:
            try:
                cpu(gateways[name], STREAMED, _WORDS[-1], 0)
            except WrongReply as problem:
                notes.append(f"{name} could not stream. {problem}")
                del gateways[name]
        chunks = {name: cost * 1e6 / len(_WORDS) for name, cost in costs(gateways, STREAMED, _WORDS[-1]).items()}
        add("CPU µs a chunk, 16 streams", chunks, "≤", {"floor": 1.75})
    table.show(["One worker", *names, "Target: measured ratio"], rows, *notes)


def across_formats(rounds: int, seconds: float) -> None:
    with started(["floor", "segue"], pieces=ANSWER) as (_, gateways):
        askings = {(a, b): (gateways["segue"], across(a, b)) for a in MODELS for b in MODELS}
        askings["", ""] = (gateways["floor"], SHORT)
        cost = interleaved(
            {k: functools.partial(cpu, *given, ANSWER[-1], seconds / 3) for k, given in askings.items()}, rounds
        )
    rows = [[a, *(cost["", ""] / cost[a, b] for b in MODELS)] for a in MODELS]
    table.show(["Share of the floor's rate: caller, to backend", *MODELS], rows)


def endurance(requests: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with started(["segue"], pieces=_WORDS[:20], gap=0.5) as (upstream, gateways):
        gateway = gateways["segue"]
        done = len(asyncio.run(load(gateway.port, gateway.headers, STREAMED, _WORDS[19], 2000, 0)))
        held = upstream.stats().most_busy.popitem()[1]
        print(f"{held:,} streams were open at once, and {done:,} ended whole, in {gateway.resident():.0f} MB.\n")
    with started(["segue"], pieces=ANSWER) as (_, gateways):
        gateway, sizes = gateways["segue"], []
        for _ in range(5):
            asyncio.run(load(gateway.port, gateway.headers, SHORT, ANSWER[-1], 16, 3600, requests / 5))
            sizes.append(f"{gateway.resident():.1f}")
        print(f"MB after each fifth of {requests:,} requests: {', '.join(sizes)}.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gateway", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="peers, formats or endurance (default: all)")
    parser.add_argument("--peers", nargs="*", choices=NAMES[2:], default=NAMES[2:], help="default: all")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    options = parser.parse_args()
    rounds, seconds, parts = (
        *((3, 0.5) if options.quick else (5, 1)),
        options.parts or ("peers", "formats", "endurance"),
    )
    if "peers" in parts:
        try:
            beside_peers([*NAMES[:2], *options.peers], rounds, seconds)
        except Unavailable as problem:
            raise SystemExit(f"{problem} Leave it out with --peers.") from None
    if "formats" in parts:
        across_formats(rounds, seconds)
    if "endurance" in parts:
        endurance(20_000 if options.quick else 200_000)


if __name__ == "__main__":
    main()
