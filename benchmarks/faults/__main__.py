"""Calls through failing providers, beside LiteLLM's Router on the same faults."""

import sys

from benchmarks.faults import MODELS
from benchmarks.faults.calls import Result
from benchmarks.harness.arguments import build_parser
from benchmarks.harness.environments import InstallError
from benchmarks.harness.processes import Worker
from benchmarks.harness.tables import format_verdict, print_table
from benchmarks.upstream.process import Upstream

_TITLES = {"segue": "Segue", "litellm": "LiteLLM Router"}
_MIN_SHARE_RIGHT = 0.999


def _measure(contender: str, calls: int, seed: int, retry_after: int | None) -> tuple[dict[str, object], list[str]]:
    """Run one client, and return its cells by column, and the notes about it."""
    script = "benchmarks.faults.script:FailingProviders"
    with (
        Upstream(script, len(MODELS), seed=seed, calls=calls, retry_after=retry_after) as upstream,
        Worker(contender, upstream.url) as worker,
    ):
        function = "benchmarks.faults.calls:make_calls"
        result = Result(*worker.run(function, contender=contender, urls=upstream.urls, calls=calls, seed=seed))
        statistics = upstream.fetch_statistics()
        sockets_left = worker.run("benchmarks.faults.calls:close_and_count_sockets")

    title = _TITLES[contender]
    defects = {
        "Cut short, no error": result.cut_short,
        "Doubled": result.doubled,
        "Stalls left open": statistics.open_responses,
        "Sockets left": sockets_left,
        "Tasks left": result.tasks_left,
    }
    cells = {
        f"{calls:,} calls": title,
        "Right": f"{result.right / calls:.2%}",
        "Errors": sum(result.errors.values()),
        **defects,
        "Attempts a call": statistics.requests / calls,
        "p50 ms": result.p50_ms,
        "p99 ms": result.p99_ms,
        "Seconds": result.seconds,
        "CPU s": result.cpu_seconds,
    }

    notes = []
    if contender == "segue":
        is_met = result.right >= _MIN_SHARE_RIGHT * calls and not any(defects.values())
        target = f"{_MIN_SHARE_RIGHT:.1%} right; nothing cut short, doubled or left"
        notes.append(f"Target ({target}): {format_verdict(is_met)}.")
    if result.errors:
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(result.errors.items()))
        notes.append(f"Errors of {title}: {counts}.")
    if statistics.refused_requests:
        notes.append(f"{title} tried to fetch something, and was refused: {sorted(set(statistics.refused_requests))}")
    return cells, notes


def main() -> None:
    parser = build_parser("faults", __doc__, quick_help="500 calls in place of 5,000")
    parser.add_argument("--peers", nargs="*", choices=["litellm"], default=["litellm"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--retry-after", type=int, metavar="SECONDS", help="send this header with each 429")
    options = parser.parse_args()
    calls = 500 if options.quick else 5000

    rows = []
    notes = []
    for contender in ("segue", *options.peers):
        print(f"Running {_TITLES[contender]}", file=sys.stderr)
        try:
            cells, contender_notes = _measure(contender, calls, options.seed, options.retry_after)
        except InstallError as error:
            notes.append(str(error))
        else:
            rows.append(cells)
            notes += contender_notes
    print_table(list(rows[0]), [list(cells.values()) for cells in rows], *notes)


if __name__ == "__main__":
    main()
