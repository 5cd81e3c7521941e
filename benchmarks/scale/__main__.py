"""How Segue scales: with the size of the input, across its interfaces, and over many calls."""

from benchmarks.harness.arguments import add_only_argument, add_parts_argument, build_parser
from benchmarks.scale.endurance import watch_memory
from benchmarks.scale.growth import measure_growth
from benchmarks.scale.interfaces import compare_interfaces
from benchmarks.upstream.process import Upstream


def main() -> None:
    parser = build_parser("scale", __doc__, quick_help="one round, with fewer calls and a tenth of each size")
    add_parts_argument(parser, ("endurance", "interfaces", "growth"))
    add_only_argument(parser)
    options = parser.parse_args()

    with Upstream("benchmarks.upstream.on_request:answer_as_requested") as upstream:
        # This part comes first, because the others leave the process with more memory.
        if "endurance" in options.parts:
            watch_memory(upstream.url, calls=2000 if options.quick else 100_000)
        if "interfaces" in options.parts:
            compare_interfaces(upstream.url, rounds=1 if options.quick else 5)
        if "growth" in options.parts:
            measure_growth(upstream.url, options.only, options.quick)


if __name__ == "__main__":
    main()
