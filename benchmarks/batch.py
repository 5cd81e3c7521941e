"""A large batch over a pool of capped keys, its rate and its memory: `python -m benchmarks.batch`."""

import argparse
import time

from benchmarks import probes, table
from benchmarks.contenders.segue import CHAT, client
from benchmarks.runner import Worker
from benchmarks.upstream import Upstream
from benchmarks.workload import ANSWER, KEY

CAPS = (20, 40, 60, 80)
"""Requests at a time, for each key."""
LATENCY = 0.4
FULL_RATE = sum(CAPS) / LATENCY
_KEYS = {f"{KEY}-{n}": cap for n, cap in enumerate(CAPS)}


def run(url: str, count: int, concurrency: int) -> list[float]:
    """Inside a worker: seconds in all, of CPU and without a core; resident MB after a tenth and after all."""
    instances = [{"model": CHAT, "api_key": key, "concurrency": cap} for key, cap in _KEYS.items()]
    prompts = (f"Prompt {n}. {'Sum up this line. ' * 50}" for n in range(count))
    seen, expected, memory = bytearray(count), "".join(ANSWER), []
    with client(url, routes={"pool": {"instances": instances}}) as segue:
        began, cpu = time.monotonic(), time.process_time()
        for done, (index, result) in enumerate(segue.batch(prompts, model="pool", concurrency=concurrency), 1):
            if isinstance(result, Exception) or result.text != expected:
                raise ValueError(f"Prompt {index} gave {result!r}")
            seen[index] += 1
            if done in (count // 10, count):
                memory.append(probes.resident())
        if seen.count(1) != count:
            raise ValueError("A prompt was lost or answered twice.")
        return [time.monotonic() - began, time.process_time() - cpu, probes.starved(), *memory]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.batch", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="5,000 prompts in place of 50,000")
    count, rows = 5000 if parser.parse_args().quick else 50_000, []
    for concurrency in (sum(CAPS), 2 * sum(CAPS)):
        with Upstream(pieces=ANSWER, delay=LATENCY) as upstream, Worker("segue", upstream.url) as worker:
            seconds, cpu, starved, *memory = worker.run("benchmarks.batch:run", upstream.url, count, concurrency)
            busy = upstream.stats().most_busy
        held, rate = all(busy.get(key, 0) <= cap for key, cap in _KEYS.items()), count / seconds
        figures = [rate, f"{rate / FULL_RATE:.1%}", cpu / count * 1e6, f"{starved / seconds:.0%}", *memory]
        rows.append([f"`concurrency={concurrency}`", *figures, table.verdict(held)])
    head = ["Prompts a second", "Share of the full rate", "CPU µs a prompt", "Time waiting for a core"]
    table.show(
        [f"{count:,} prompts", *head, f"MB at {count // 10:,}", f"MB at {count:,}", "Caps kept"],
        rows,
        f"Keys capped at {', '.join(map(str, CAPS))} requests at a time and replies after {LATENCY} s make a full rate "
        f"of {FULL_RATE:,.0f} a second.",
    )


if __name__ == "__main__":
    main()
