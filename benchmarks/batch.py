"""The rate and the memory of a large batch, over a pool of keys whose concurrency is capped."""

import time
from typing import NamedTuple

from benchmarks.contenders.segue import CHAT_MODEL, open_client
from benchmarks.harness.arguments import build_parser
from benchmarks.harness.probes import read_resident_mb, read_seconds_waiting_for_core
from benchmarks.harness.processes import Worker
from benchmarks.harness.tables import format_verdict, print_table
from benchmarks.harness.timing import MICROSECONDS_PER_SECOND
from benchmarks.upstream.process import Upstream
from benchmarks.workloads import ANSWER, API_KEY

_CAPS = {f"{API_KEY}-{number}": cap for number, cap in enumerate((20, 40, 60, 80))}
"""The most requests at a time, for each key."""
_TOTAL_CAP = sum(_CAPS.values())
_LATENCY_SECONDS = 0.4
_FULL_RATE = _TOTAL_CAP / _LATENCY_SECONDS
_PROMPT_BODY = "Sum up this line. " * 50


class Result(NamedTuple):
    """What one batch took."""

    seconds: float
    cpu_seconds: float
    seconds_waiting_for_core: float
    early_mb: float
    final_mb: float


def run_batch(url: str, count: int, concurrency: int, early_count: int) -> Result:
    """Run a batch inside a worker, and read its memory after `early_count` prompts and after all."""
    instances = [{"model": CHAT_MODEL, "api_key": key, "concurrency": cap} for key, cap in _CAPS.items()]
    prompts = (f"Prompt {number}. {_PROMPT_BODY}" for number in range(count))
    replies_by_prompt = bytearray(count)
    memory = []
    with open_client(url, routes={"pool": {"instances": instances}}) as client:
        start = time.monotonic()
        cpu_start = time.process_time()
        results = client.batch(prompts, model="pool", concurrency=concurrency)
        for finished, (index, result) in enumerate(results, start=1):
            if isinstance(result, Exception) or result.text != ANSWER:
                raise ValueError(f"Prompt {index} gave {result!r}")
            replies_by_prompt[index] += 1
            if finished in (early_count, count):
                memory.append(read_resident_mb())
        if replies_by_prompt.count(1) != count:
            raise ValueError("A prompt was lost or answered twice.")
        seconds = time.monotonic() - start
        cpu_seconds = time.process_time() - cpu_start
        return Result(seconds, cpu_seconds, read_seconds_waiting_for_core(), *memory)


def _measure(count: int, concurrency: int) -> dict[str, object]:
    """Run one batch, and return its cells by column."""
    early_count = count // 10
    with Upstream(delay=_LATENCY_SECONDS) as upstream, Worker("segue", upstream.url) as worker:
        arguments = {"url": upstream.url, "count": count, "concurrency": concurrency, "early_count": early_count}
        result = Result(*worker.run("benchmarks.batch:run_batch", **arguments))
        peak_by_key = upstream.fetch_statistics().peak_by_key
    rate = count / result.seconds
    kept_caps = all(peak_by_key.get(key, 0) <= cap for key, cap in _CAPS.items())
    return {
        f"{count:,} prompts": f"`concurrency={concurrency}`",
        "Prompts a second": rate,
        "Share of the full rate": f"{rate / _FULL_RATE:.1%}",
        "CPU µs a prompt": result.cpu_seconds * MICROSECONDS_PER_SECOND / count,
        "Time waiting for a core": f"{result.seconds_waiting_for_core / result.seconds:.0%}",
        f"MB at {early_count:,}": result.early_mb,
        f"MB at {count:,}": result.final_mb,
        "Caps kept": format_verdict(kept_caps),
    }


def main() -> None:
    parser = build_parser("batch", __doc__, quick_help="5,000 prompts in place of 50,000")
    count = 5000 if parser.parse_args().quick else 50_000
    rows = [_measure(count, concurrency) for concurrency in (_TOTAL_CAP, 2 * _TOTAL_CAP)]
    caps = ", ".join(map(str, _CAPS.values()))
    print_table(
        list(rows[0]),
        [list(cells.values()) for cells in rows],
        f"Keys capped at {caps} requests at a time and replies after {_LATENCY_SECONDS} s make a full rate of "
        f"{_FULL_RATE:,.0f} a second.",
    )


if __name__ == "__main__":
    main()
