"""The library's cost beside the floor and the peers: `python -m benchmarks`."""

import argparse
import contextlib
import functools
import platform
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from benchmarks import table
from benchmarks.environments import PEERS, Unavailable, distribution
from benchmarks.replies import FORMATS
from benchmarks.runner import Worker, interleaved, once
from benchmarks.upstream import Upstream
from benchmarks.workload import ANSWER, LONG_NEEDS

Figures = dict[str, float]
"""By contender."""
Targets = dict[str, float]
"""The most that Segue may take, as a share of a contender's figure or the `best peer`'s."""


class Case(NamedTuple):
    title: str
    function: str
    """Its name in each module of `contenders`."""
    targets: Targets
    script: dict[str, Any]
    """The arguments of the upstream's `steady`."""
    at_once: int = 1
    units: int = 1
    """What a call's time is divided by."""
    variants: dict[str, list[str]] | None = None
    """More rows for Segue, against the same figures of the others: a title's end, and the function's arguments."""


_WORDS = [f" word{n}" for n in range(500)]
_HISTORIES = {"kept": "of another provider", "dicts": "as dicts", "new": "never seen before"}
CASES = [
    Case("Small call, async", "small", {"tensorzero": 0.5, "openai": 0.25}, {"pieces": ANSWER}),
    Case("Small call, sync", "small_sync", {"floor": 1.4, "openai": 0.5}, {"pieces": ANSWER}),
    Case(
        "200 messages",
        "long",
        {"best peer": 0.2},
        {"pieces": ANSWER, "needs": LONG_NEEDS},
        variants={f" {text}, to {api}": [api, given] for given, text in _HISTORIES.items() for api in FORMATS},
    ),
    Case("A chunk, 500 in one write", "stream", {"openai": 0.25}, {"pieces": _WORDS}, units=500),
    Case("A chunk, 16 streams at 1 ms a chunk", "stream", {"openai": 0.4}, {"pieces": _WORDS, "gap": 0.001}, 16, 500),
]

_START = """
import os, time
from benchmarks.probes import resident
from {module} import small_sync
call = small_sync({url!r})
assert call() == {expected!r}
print([time.process_time() * 1000, resident()], flush=True)
os._exit(0)
"""
_IMPORT = "import time; began = time.process_time(); import {}; print((time.process_time() - began) * 1000)"


def _module(name: str) -> str:
    return f"benchmarks.contenders.{name.replace('-', '_')}"


def _offline(upstream: Upstream) -> None:
    if strays := upstream.stats().strays:
        raise SystemExit(f"A contender tried to fetch something, and was refused: {sorted(set(strays))}")


def _calls(case: Case, names: list[str], rounds: int, seconds: float) -> Iterator[tuple[str, Figures, Targets]]:
    variants, expected = case.variants or {"": []}, "".join(case.script["pieces"])
    with Upstream(**case.script) as upstream, contextlib.ExitStack() as stack:
        measures: dict[tuple[str, str], Callable[[], float]] = {}
        for name in names:
            run = functools.partial(stack.enter_context(Worker(name, upstream.url)).run, "benchmarks.calls:cpu")
            for variant, more in variants.items() if name == "segue" else [("", [])]:
                maker, arguments = f"{_module(name)}:{case.function}", [upstream.url, *more]
                measures[name, variant] = functools.partial(run, maker, arguments, expected, case.at_once, seconds)
        medians = interleaved(measures, rounds)
        _offline(upstream)
    for variant in variants:
        figures = {name: medians[name, variant if name == "segue" else ""] * 1e6 / case.units for name in names}
        yield case.title + variant, figures, case.targets


def _starts(names: list[str], rounds: int) -> Iterator[tuple[str, Figures, Targets]]:
    memory: Figures = {}
    with Upstream(pieces=ANSWER) as upstream:

        def start(name: str) -> float:
            code = _START.format(module=_module(name), url=upstream.url, expected="".join(ANSWER))
            milliseconds, memory[name] = once(name, upstream.url, code)
            return float(milliseconds)

        starts = interleaved({name: functools.partial(start, name) for name in names}, rounds)
        codes = {name: _IMPORT.format(name) for name in names if name in ("segue", "openai")}
        imports = interleaved({n: functools.partial(once, n, upstream.url, code) for n, code in codes.items()}, rounds)
        _offline(upstream)
    yield "Process start to first reply, CPU ms", starts, {"openai": 0.5}
    yield "`import` alone, CPU ms", imports, {"openai": 0.1}
    yield "Memory after the first reply, MB", memory, {"openai": 0.8}


def judged(figures: Figures, targets: Targets) -> str:
    """Each target beside Segue's measured ratio."""
    peers = [value for name, value in figures.items() if name in PEERS]
    return table.judged(figures | ({"best peer": min(peers)} if peers else {}), targets)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS), help="default: all")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the cases with this in their title")
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    options = parser.parse_args()
    rounds, seconds = (3, 0.1) if options.quick else (5, 0.2)
    versions, notes = {}, []
    for name in ("floor", "segue", *options.peers):
        code = f"import importlib.metadata as m, json; print(json.dumps(m.version({distribution(name)!r})))"
        try:
            versions[name] = once(name, "", code)
        except Unavailable as problem:
            notes.append(str(problem))
    names, only = list(versions), options.only.lower()
    rows = [row for case in CASES if only in case.title.lower() for row in _calls(case, names, rounds, seconds)]
    if only in "process start, import, memory":
        rows += _starts(names, rounds)
    head = [f"floor (aiohttp {v})" if name == "floor" else f"{name} {v}" for name, v in versions.items()]
    table.show(
        ["CPU µs unless marked", *head, "Target: measured ratio"],
        [[title, *map(figures.get, names), judged(figures, targets)] for title, figures, targets in rows],
        f"Python {platform.python_version()}; medians of {rounds} interleaved rounds. The floor and the peers always "
        "speak Chat Completions. Every reply was checked, and nobody tried to fetch anything.",
        *notes,
    )
