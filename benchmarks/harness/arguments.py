"""The command-line arguments that the benchmarks share."""

import argparse
from collections.abc import Collection


def build_parser(benchmark: str, description: str | None, quick_help: str) -> argparse.ArgumentParser:
    """Build a benchmark's parser, with `--quick`."""
    parser = argparse.ArgumentParser(f"python -m benchmarks.{benchmark}", description=description)
    parser.add_argument("--quick", action="store_true", help=quick_help)
    return parser


def add_parts_argument(parser: argparse.ArgumentParser, parts: Collection[str]) -> None:
    """Let the user name the parts of a benchmark to run. Without names, `parts` holds all of them."""

    # Before Python 3.12, argparse's own `choices` refuses a list as the default.
    def check_part(name: str) -> str:
        if name not in parts:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(parts)}")
        return name

    help_text = f"any of {', '.join(parts)} (default: all)"
    parser.add_argument("parts", nargs="*", type=check_part, default=list(parts), metavar="PART", help=help_text)


def add_only_argument(parser: argparse.ArgumentParser) -> None:
    """Let the user choose cases by their titles. `only` holds the text in lower case."""
    help_text = "only the cases with this in their title"
    parser.add_argument("--only", default="", type=str.lower, metavar="TEXT", help=help_text)
