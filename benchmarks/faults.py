"""Calls through failing providers, beside LiteLLM's Router on the same faults: `python -m benchmarks.faults`."""

import argparse
import asyncio
import json
import logging
import random
import re
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from benchmarks import probes, table
from benchmarks.environments import Unavailable
from benchmarks.replies import FORMATS, event
from benchmarks.runner import Worker, percentiles, timed
from benchmarks.upstream import END, STREAM, Answer, Fault, Request, Step, Upstream, framed, streamed, whole
from benchmarks.workload import KEY, MODEL

AT_ONCE, CHANCE, ATTEMPTS = 50, 0.2, 6
LATENCY, GAP, TIMEOUT = 0.1, 0.002, 2
"""Seconds: until a reply, between its chunks, and until a client gives up on silence."""
FAULTS = (429, 500, 529, "reset", "error inside a 200", "cut", "stall")
MODELS = (f"openai/{MODEL}", "anthropic/claude-sonnet-5-6", "gemini/gemini-3.8-flash")

Ask = Callable[[str, bool], Awaitable[str]]
"""The text of the reply to a prompt, streamed or not."""
Close = Callable[[], Awaitable[object]]


def pieces(number: int) -> list[str]:
    return [f"Reply {number}:", *(f" word{n}" for n in range(9))]


def script(seed: int, calls: int, retry_after: int | None) -> Answer:
    """A fault depends only on the seed, the call and the number of its attempt, so all clients meet the same ones."""
    attempts: Counter[int] = Counter()

    def answer(request: Request) -> Sequence[Step]:
        number = int(re.findall(rb"Call (\d+)", request.body)[0])
        attempts[number] += 1
        dice, reply = random.Random(f"{seed} {number} {attempts[number]}"), FORMATS[request.format](pieces(number))
        fault = dice.choice(FAULTS) if dice.random() < CHANCE else None
        if request.format == "anthropic-messages" and calls / 3 <= len(attempts) < calls * 2 / 3:
            fault = 503
        if fault is None:
            return [LATENCY, *(streamed(reply, GAP) if request.streamed else [whole(reply.whole)])]
        if isinstance(fault, int):
            kind = "rate_limit_error" if fault == 429 else "api_error"
            body = json.dumps({"type": "error", "error": {"type": kind, "code": fault, "message": "Try again."}})
            wait = f"retry-after: {retry_after}\r\n" if fault == 429 and retry_after is not None else ""
            return [whole(body.encode(), fault, wait)]
        begun: list[Step]
        endings: dict[object, list[Step]] = {"reset": [Fault.RESET], "stall": [Fault.HANG]}
        midway = dice.random() < 0.5
        if request.streamed:
            begun = streamed(reply, GAP)[: len(reply.chunks) + 1] if midway else [STREAM]
            endings |= {"cut": [END], "error inside a 200": [framed(event(reply.error)) + END]}
        elif fault == "error inside a 200":
            return [LATENCY, whole(json.dumps(reply.error).encode())]
        else:
            begun = [whole(reply.whole)[: -len(reply.whole) // 2]] if midway or fault == "cut" else []
            endings["cut"] = [Fault.CLOSE]
        return [LATENCY, *begun, GAP, *endings[fault]]

    return answer


def _segue(urls: list[str]) -> tuple[Ask, Close]:
    import segue

    providers = {m.partition("/")[0]: {"base_url": url, "api_key": KEY} for m, url in zip(MODELS, urls, strict=True)}
    providers["openai"]["api"] = "openai-chat"
    timeouts = {"first_output": TIMEOUT, "stall": TIMEOUT}
    client = segue.Client({"providers": providers, "routes": {"pool": {"instances": MODELS}}, "timeouts": timeouts})

    async def ask(prompt: str, stream: bool) -> str:
        if not stream:
            return (await client.achat(prompt, model="pool")).text
        text = ""
        async with client.astream(prompt, model="pool") as events:
            async for given in events:
                if isinstance(given, segue.Restart):
                    text = ""
                elif isinstance(given, segue.TextDelta):
                    text += given.text
        return text

    return ask, client.aclose


def _litellm(urls: list[str]) -> tuple[Ask, Close]:
    """A group of three with as many attempts as Segue has, and the same three as its fallback for broken streams.

    It has no `Restart`, so when a stream raises, the consumer discards the text and calls again.
    """
    import litellm

    litellm.suppress_debug_info = True
    deployments = [
        {"model_name": group, "litellm_params": {"model": model, "api_base": url, "api_key": KEY}}
        for group in ("pool", "spare")
        for model, url in zip(MODELS, urls, strict=True)
    ]
    router = litellm.Router(
        deployments,
        num_retries=ATTEMPTS - 1,
        fallbacks=[{"pool": ["spare"]}],
        timeout=TIMEOUT,
        stream_timeout=TIMEOUT,
        disable_cooldowns=True,  # With its default cooldowns, it refuses calls whenever all deployments are cooling.
    )

    async def ask(prompt: str, stream: bool, left: int = ATTEMPTS - 1) -> str:
        reply = await router.acompletion("pool", [{"role": "user", "content": prompt}], stream=stream)
        if not stream:
            return reply.choices[0].message.content or ""
        try:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in reply if chunk.choices])
        except Exception:
            if not left:
                raise
            return await ask(prompt, stream, left - 1)

    return ask, litellm.close_litellm_async_clients


CLIENTS: dict[str, tuple[str, Callable[[list[str]], tuple[Ask, Close]]]] = {
    "Segue": ("segue", _segue),
    "LiteLLM Router": ("litellm", _litellm),
}
_closing: list[tuple[Close, int]] = []


async def run(title: str, urls: list[str], calls: int, seed: int) -> dict[str, Any]:
    """Make the calls, inside a worker."""
    random.seed(seed)
    logging.disable(logging.CRITICAL)
    before = probes.sockets()
    ask, close = CLIENTS[title][1](urls)
    _closing.append((close, before))

    async def call(number: int) -> str:
        expected = "".join(pieces(number))
        try:
            text = await ask(f"Call {number}", number % 2 == 1)
        except Exception as error:
            return f"{type(error).__name__} ({'streamed' if number % 2 else 'whole'})"
        return "right" if text == expected else "short" if expected.startswith(text) else "doubled"

    began, cpu = time.monotonic(), time.process_time()
    results = await timed(call, calls, AT_ONCE)
    seconds = [time.monotonic() - began, time.process_time() - cpu]
    await asyncio.sleep(0.5)
    return {
        "outcomes": Counter(outcome for outcome, _ in results),
        "latency": percentiles(taken for _, taken in results),
        "seconds": seconds,
        "tasks": len(asyncio.all_tasks()) - 1,
    }


async def sockets_left() -> int:
    """Close the client of `run`, and count the sockets that outlive it."""
    close, before = _closing.pop()
    await close()
    await asyncio.sleep(0.5)
    return probes.sockets() - before


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=["litellm"], default=["litellm"])
    parser.add_argument("--quick", action="store_true", help="500 calls in place of 5,000")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--retry-after", type=int, metavar="SECONDS", help="send this header with each 429")
    options = parser.parse_args()
    calls, rows, notes = 500 if options.quick else 5000, [], []
    faults = {"seed": options.seed, "calls": calls, "retry_after": options.retry_after}
    for title, (name, _) in CLIENTS.items():
        if name not in ("segue", *options.peers):
            continue
        print(f"Running {title}", file=sys.stderr)
        try:
            with Upstream("benchmarks.faults:script", 3, **faults) as upstream, Worker(name, upstream.url) as worker:
                result = worker.run("benchmarks.faults:run", title, upstream.urls, calls, options.seed)
                stats = upstream.stats()
                left = [stats.busy, worker.run("benchmarks.faults:sockets_left"), result["tasks"]]
        except Unavailable as problem:
            notes.append(str(problem))
            continue
        errors = result["outcomes"]
        right, short, doubled = (errors.pop(outcome, 0) for outcome in ("right", "short", "doubled"))
        counts = [f"{right / calls:.2%}", sum(errors.values()), short, doubled, *left]
        rows.append([title, *counts, stats.requests / calls, *result["latency"], *result["seconds"]])
        if name == "segue":
            met = right >= 0.999 * calls and not any([short, doubled, *left])
            notes.append(f"Target (99.9% right; nothing cut short, doubled or left): {table.verdict(met)}.")
        if errors:
            notes.append(f"Errors of {title}: {', '.join(f'{n} {kind}' for kind, n in sorted(errors.items()))}.")
        if stats.strays:
            notes.append(f"{title} tried to fetch something, and was refused: {sorted(set(stats.strays))}")
    head = ["Right", "Errors", "Cut short, no error", "Doubled", "Stalls left open", "Sockets left", "Tasks left"]
    table.show([f"{calls:,} calls", *head, "Attempts a call", "p50 ms", "p99 ms", "Seconds", "CPU s"], rows, *notes)


if __name__ == "__main__":
    main()
