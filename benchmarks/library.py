"""The CPU time of the library's calls, beside the floor and the peers."""

import contextlib
import functools
import platform
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchmarks.contenders.segue import MODELS
from benchmarks.harness.arguments import add_only_argument, build_parser
from benchmarks.harness.environments import LIBRARY_PEERS, InstallError, get_package_name
from benchmarks.harness.processes import Worker, run_program
from benchmarks.harness.tables import Figures, Target, judge, print_table
from benchmarks.harness.timing import MICROSECONDS_PER_SECOND, Measurement, Rounds, measure_in_turns
from benchmarks.upstream.process import Upstream
from benchmarks.workloads import ANSWER, ANSWER_CHUNKS, LONG_ANSWER_CHUNKS, Json
from benchmarks.workloads.histories import WORKLOADS

_FULL_ROUNDS = Rounds(5, seconds=0.2)
_QUICK_ROUNDS = Rounds(1, seconds=0.05)


class Case(NamedTuple):
    """A kind of call that every contender makes."""

    title: str
    factory: str
    """The function in each module of `contenders` that makes the call."""
    targets: Sequence[Target]
    upstream_options: Json = {}
    """The arguments of the upstream's script, `answer_with_text`."""
    segue_variants: Mapping[str, Json] = {"": {}}
    """Segue's rows, which share the figures of the others: the end of a row's title, and arguments for `factory`."""
    workload: str | None = None
    """The name of the long history to send, if any."""
    conversations: int | None = None
    """How many histories take turns. Without it, each history is new."""
    concurrency: int = 1
    units_per_call: int = 1
    """What a call's time is divided by, such as the number of its chunks."""


class Row(NamedTuple):
    title: str
    figures: Figures
    targets: Sequence[Target]


def _to_each_format(**options: object) -> dict[str, Json]:
    return {f", to {api}": {"api": api, **options} for api in MODELS}


_HISTORY_TARGETS = [Target("openai", at_most=0.25), Target("tensorzero", at_most=0.4)]

HEADLINE = Case(
    "200 messages never seen before",
    "make_history_call",
    _HISTORY_TARGETS,
    segue_variants=_to_each_format(),
    workload="plain",
)
SMALL_ASYNC = Case("Small call, async", "make_async_call", [Target("tensorzero", at_most=0.5)])
SMALL_SYNC = Case(
    "Small call, sync", "make_sync_call", [Target("tensorzero", at_most=0.9), Target("openai", at_most=0.5)]
)
PACED_CHUNK = Case(
    "A chunk, 16 streams at 1 ms a chunk",
    "make_stream_call",
    [Target("openai", at_most=0.4)],
    upstream_options={"chunks": LONG_ANSWER_CHUNKS, "gap": 0.001},
    concurrency=16,
    units_per_call=len(LONG_ANSWER_CHUNKS),
)
CASES = [
    HEADLINE,
    # Claude's thinking is valid only after the same history, so Segue must also hash all of that history.
    HEADLINE._replace(
        title="200 new messages, and Claude's reply holds thinking",
        upstream_options={"claude_thinks": True},
        segue_variants={"": {"api": "anthropic-messages"}},
    ),
    HEADLINE._replace(title="200 new messages of Chinese and code", workload="mixed"),
    HEADLINE._replace(title="200 messages, 300 conversations in turn", conversations=300),
    HEADLINE._replace(
        title="200 new `Message` values with another provider's reasoning",
        targets=[Target("openai"), Target("tensorzero")],
        segue_variants=_to_each_format(as_values=True),
    ),
    SMALL_ASYNC,
    SMALL_SYNC,
    Case(
        "A chunk, 500 in one write",
        "make_stream_call",
        [Target("openai", at_most=0.25)],
        upstream_options={"chunks": LONG_ANSWER_CHUNKS},
        units_per_call=len(LONG_ANSWER_CHUNKS),
    ),
    PACED_CHUNK,
]

_START_TITLE = "Process start to first reply, CPU ms"
_IMPORT_TITLE = "`import` alone, CPU ms"
_MEMORY_TITLE = "Memory after the first reply, MB"

_START_PROGRAM = """
import os, time
from {module} import make_sync_call
call = make_sync_call({url!r})
assert call() == {expected!r}
milliseconds = time.process_time() * 1000
from benchmarks.harness.probes import read_resident_mb
print([milliseconds, read_resident_mb()], flush=True)
os._exit(0)
"""
_IMPORT_PROGRAM = """
import time
start = time.process_time()
import {package}
print((time.process_time() - start) * 1000)
"""
_VERSION_PROGRAM = """
import importlib.metadata, json
print(json.dumps(importlib.metadata.version({package!r})))
"""


def _get_module_name(contender: str) -> str:
    return f"benchmarks.contenders.{contender.replace('-', '_')}"


def _measure_case(case: Case, contenders: list[str], rounds: Rounds) -> list[Row]:
    """Measure one case, with each contender in a new process, and return a row for each of Segue's variants."""
    required_marks = WORKLOADS[case.workload].count_marks() if case.workload else None
    measurements: dict[tuple[str, str], Measurement] = {}
    with Upstream(required_marks=required_marks, **case.upstream_options) as upstream, contextlib.ExitStack() as stack:
        for contender in contenders:
            worker = stack.enter_context(Worker(contender, upstream.url))
            variants = case.segue_variants if contender == "segue" else {"": {}}
            for variant, options in variants.items():
                _set_up_call(worker, case, contender, variant, options | {"url": upstream.url})
                measurements[contender, variant] = functools.partial(
                    worker.run,
                    "benchmarks.harness.calls:measure_call",
                    name=variant,
                    concurrency=case.concurrency,
                    seconds=rounds.seconds,
                )
        seconds = measure_in_turns(measurements, rounds.number)
        upstream.require_no_downloads()

    microseconds = {key: value * MICROSECONDS_PER_SECOND / case.units_per_call for key, value in seconds.items()}
    others = {contender: microseconds[contender, ""] for contender in contenders if contender != "segue"}
    return [
        Row(case.title + variant, others | {"segue": microseconds["segue", variant]}, case.targets)
        for variant in case.segue_variants
    ]


def _set_up_call(worker: Worker, case: Case, contender: str, variant: str, options: Json) -> None:
    arguments: Json = {
        "name": variant,
        "factory": f"{_get_module_name(contender)}:{case.factory}",
        "options": options,
        "expected": "".join(case.upstream_options.get("chunks", ANSWER_CHUNKS)),
    }
    if case.workload:
        arguments |= {"workload": case.workload, "conversations": case.conversations}
        worker.run("benchmarks.harness.calls:set_up_history_call", **arguments)
    else:
        worker.run("benchmarks.harness.calls:set_up_call", **arguments)


def _measure_start_up(contenders: list[str], rounds: int) -> list[Row]:
    """Measure a new process up to its first reply, and its `import` alone."""
    memory: dict[str, float] = {}
    with Upstream() as upstream:

        def measure_start(contender: str) -> float:
            program = _START_PROGRAM.format(module=_get_module_name(contender), url=upstream.url, expected=ANSWER)
            milliseconds, megabytes = run_program(contender, upstream.url, program)
            memory[contender] = megabytes
            return float(milliseconds)

        def measure_import(contender: str) -> float:
            return float(run_program(contender, upstream.url, _IMPORT_PROGRAM.format(package=contender)))

        importers = [name for name in contenders if name in ("segue", "openai")]
        starts = measure_in_turns({name: functools.partial(measure_start, name) for name in contenders}, rounds)
        imports = measure_in_turns({name: functools.partial(measure_import, name) for name in importers}, rounds)
        upstream.require_no_downloads()
    return [
        Row(_START_TITLE, starts, [Target("openai", at_most=0.5)]),
        Row(_IMPORT_TITLE, imports, [Target("openai", at_most=0.1)]),
        Row(_MEMORY_TITLE, memory, [Target("openai", at_most=0.8)]),
    ]


def _write_column_title(contender: str) -> str:
    """Write a contender's name and version. This installs a peer that is not there yet."""
    package = get_package_name(contender)
    version = run_program(contender, "", _VERSION_PROGRAM.format(package=package))
    if contender == "floor":
        return f"floor ({package} {version})"
    return f"{contender} {version}"


def main() -> None:
    parser = build_parser("library", __doc__, quick_help="one short round")
    parser.add_argument("--peers", nargs="*", choices=LIBRARY_PEERS, default=list(LIBRARY_PEERS), help="default: all")
    add_only_argument(parser)
    options = parser.parse_args()
    rounds = _QUICK_ROUNDS if options.quick else _FULL_ROUNDS

    column_titles = {}
    install_errors = []
    for contender in ("floor", "segue", *options.peers):
        try:
            column_titles[contender] = _write_column_title(contender)
        except InstallError as error:
            install_errors.append(str(error))
    contenders = list(column_titles)

    rows = []
    for case in CASES:
        if options.only in case.title.lower():
            rows += _measure_case(case, contenders, rounds)
    if any(options.only in title.lower() for title in (_START_TITLE, _IMPORT_TITLE, _MEMORY_TITLE)):
        rows += _measure_start_up(contenders, rounds.number)

    print_table(
        ["CPU µs unless marked", *column_titles.values(), "Target: measured ratio"],
        [[row.title, *map(row.figures.get, contenders), judge(row.figures, row.targets)] for row in rows],
        f"Python {platform.python_version()}; medians of {rounds.number} interleaved rounds. Messages are dicts unless "
        "marked, and preparing them is not measured. The floor and the peers always speak Chat Completions. Every "
        "reply was checked, and nobody tried to fetch anything.",
        *install_errors,
    )


if __name__ == "__main__":
    main()
