"""Sessions, stores, the ledger, memory and the command, each beside a baseline."""

import tempfile
from pathlib import Path

from benchmarks.features import Comparison, Setup
from benchmarks.features.command import measure_command
from benchmarks.features.ledger import measure_recording, measure_reports
from benchmarks.features.memory import measure_memory_search
from benchmarks.features.recordings import measure_decoding
from benchmarks.features.sessions import measure_long_sessions, measure_stores
from benchmarks.harness.arguments import add_parts_argument, build_parser
from benchmarks.harness.tables import format_verdict, print_table
from benchmarks.upstream.process import Upstream

_PARTS = {
    "sessions": measure_long_sessions,
    "stores": measure_stores,
    "ledger": measure_reports,
    "overhead": measure_recording,
    "memory": measure_memory_search,
    "command": measure_command,
    "recorded": measure_decoding,
}


def _build_row(row: Comparison) -> list[object]:
    ratio = row.milliseconds / row.baseline_milliseconds
    judgement = f"{ratio:.2f}"
    if row.max_ratio is not None:
        judgement += f", at most {row.max_ratio:g}: {format_verdict(ratio <= row.max_ratio)}"
    return [row.title, row.milliseconds, row.baseline_title, row.baseline_milliseconds, judgement]


def main() -> None:
    parser = build_parser("features", __doc__, quick_help="one round, with fewer records, memories and calls")
    add_parts_argument(parser, _PARTS)
    parser.add_argument("--stores", nargs="+", default=[], metavar="URL", help="more stores, for the part `stores`")
    parser.add_argument(
        "--recordings", nargs="+", type=Path, default=[], metavar="FILE", help="JSON lines, for the part `recorded`"
    )
    options = parser.parse_args()

    with Upstream(chunks=["Fine."]) as upstream, tempfile.TemporaryDirectory() as folder:
        setup = Setup(upstream.url, Path(folder), options.quick, options.stores, options.recordings)
        rows = [_build_row(comparison) for part in options.parts for comparison in _PARTS[part](setup)]
    print_table(["CPU ms unless marked", "Segue", "Beside", "ms", "Ratio"], rows, "Medians of interleaved rounds.")


if __name__ == "__main__":
    main()
