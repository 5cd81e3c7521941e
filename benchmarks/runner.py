"""Processes to measure in, and rounds that are fair on a busy machine."""

import asyncio
import json
import os
import statistics
import subprocess
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from benchmarks.environments import python_of

K = TypeVar("K")
T = TypeVar("T")

ROOT = Path(__file__).parent.parent
_LITELLM_FILES = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES".split()


def environment(upstream: str) -> dict[str, str]:
    """None of the user's keys, and no way out: HTTPS goes to the upstream, which refuses it and keeps count."""
    return {
        **{name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ},
        **{f"LITELLM_LOCAL_{name}": "True" for name in _LITELLM_FILES},
        "LITELLM_MODE": "PRODUCTION",  # Otherwise it looks for a .env file.
        "TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1",
        "RUST_LOG": "warn",
        "HF_HUB_OFFLINE": "1",
        "HTTPS_PROXY": upstream,
        "NO_PROXY": "127.0.0.1",
    }


class Worker:
    """A process in a contender's environment."""

    def __init__(self, contender: str, upstream: str) -> None:
        self._name = contender
        command, pipe = [python_of(contender), "-m", "benchmarks.worker"], subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=ROOT, env=environment(upstream), stdin=pipe, stdout=pipe)

    def run(self, function: str, *arguments: object) -> Any:
        """The result of `module:function`, sync or async. Arguments and result are JSON values."""
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps([function, arguments]).encode() + b"\n")
        self._process.stdin.flush()
        if not (line := self._process.stdout.readline()):
            raise SystemExit(f"{self._name} failed in {function}; its error is above.")
        return json.loads(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()


def once(contender: str, upstream: str, code: str) -> Any:
    """The JSON value that `code` prints last, in a new process that runs nothing else."""
    command = [python_of(contender), "-c", code]
    done = subprocess.run(command, cwd=ROOT, env=environment(upstream), stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def interleaved(measures: Mapping[K, Callable[[], float]], rounds: int) -> dict[K, float]:
    """Each measure's median. They take turns, so that a busy moment hits all alike; the first turn only warms up."""
    turns = [{key: measure() for key, measure in measures.items()} for _ in range(rounds + 1)]
    return {key: statistics.median(turn[key] for turn in turns[1:]) for key in measures}


async def timed(call: Callable[[int], Awaitable[T]], count: int, at_once: int) -> list[tuple[T, float]]:
    """The result and the seconds of `call(0)` up to `call(count - 1)`, so many at a time, as they finish."""
    numbers, results = iter(range(count)), []

    async def work() -> None:
        for number in numbers:
            began = time.perf_counter()
            results.append((await call(number), time.perf_counter() - began))

    await asyncio.gather(*(work() for _ in range(at_once)))
    return results


def percentiles(seconds: Iterable[float]) -> Sequence[float]:
    """The median and the 99th percentile, in milliseconds."""
    cuts = statistics.quantiles(seconds, n=100)
    return cuts[49] * 1000, cuts[98] * 1000
