"""The options with which `usage` and `logs` choose records from the ledger."""

import argparse

NO_MATCHES = "No calls match. A program's calls are kept only if its config sets `store`."

_FILTER_NAMES = ("session", "user", "project", "purpose", "model", "route", "key", "outcome")


def add_record_filters(parser: argparse.ArgumentParser) -> None:
    """Add `--since`, and an option for each field that records can be filtered by."""
    parser.add_argument("--since", metavar="WHEN", help="an age such as 24h or 7d, `today`, or a date (UTC)")
    for name in _FILTER_NAMES:
        parser.add_argument(f"--{name}", metavar="NAME", help=f"only this {name}")


def read_record_filters(args: argparse.Namespace) -> dict[str, str]:
    """Return the value that the user gave for each field. `--since` is not among them."""
    values = {name: getattr(args, name) for name in _FILTER_NAMES}
    return {name: value for name, value in values.items() if value is not None}
