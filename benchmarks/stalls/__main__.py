"""The longest stall of the event loop during large work, through the library and through the gateway."""

import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.contenders.segue import MODELS
from benchmarks.harness.arguments import add_only_argument, build_parser
from benchmarks.harness.tables import format_verdict, print_table
from benchmarks.stalls.cases import CASES, Case
from benchmarks.stalls.deployment import Deployment
from benchmarks.stalls.runs import Run, run_in_gateway, run_in_library
from benchmarks.upstream.process import Upstream

_MAX_STALL_SECONDS = 0.1
_FULL_RUNS = 3
_QUICK_DIVISOR = 10


def _measure_median(
    run_once: Callable[[Case, int, Deployment], Run], case: Case, size: int, deployment: Deployment, count: int
) -> Run:
    runs = []
    for _ in range(count):
        with deployment.copy() as fresh_deployment:
            runs.append(run_once(case, size, fresh_deployment))
    return Run(
        longest_stall=statistics.median(run.longest_stall for run in runs),
        duration=statistics.median(run.duration for run in runs),
    )


def _measure_row(case: Case, size: int, upstream_url: str, model: str, runs: int) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        deployment = Deployment(upstream_url, model, Path(folder))
        case.fill_store(deployment, size)
        library = _measure_median(run_in_library, case, size, deployment, runs)
        gateway = _measure_median(run_in_gateway, case, size, deployment, runs)
    is_met = max(library.longest_stall, gateway.longest_stall) <= _MAX_STALL_SECONDS
    return [case.title, *library, *gateway, format_verdict(is_met)]


def main() -> None:
    parser = build_parser("stalls", __doc__, quick_help="one run, with a tenth of each size")
    add_only_argument(parser)
    parser.add_argument("--api", choices=MODELS, default="openai-chat", help="the format of the chat model")
    parser.add_argument("--runs", type=int, default=_FULL_RUNS, help=f"runs of each case (default: {_FULL_RUNS})")
    options = parser.parse_args()
    runs = 1 if options.quick else options.runs
    divisor = _QUICK_DIVISOR if options.quick else 1

    cases = [case for case in CASES if options.only in case.title.lower()]
    with Upstream() as upstream:
        rows = [_measure_row(case, case.size // divisor, upstream.url, MODELS[options.api], runs) for case in cases]

    notes = [f"Medians of {runs} runs, each in a new process, with a chat model of the format {options.api}."]
    if options.quick:
        notes.append("This quick run used a tenth of each size.")
    columns = ["Library: longest stall", "Library: whole call", "Gateway: longest stall", "Gateway: whole request"]
    print_table(["Seconds on the clock", *columns, f"Target: no stall over {_MAX_STALL_SECONDS} s"], rows, *notes)


if __name__ == "__main__":
    main()
