"""`segue usage`: reports costs, tokens and latencies as a table, as JSON or as CSV."""

import argparse
import csv
import sys

from segue.cli.client_setup import open_client
from segue.cli.record_filters import NO_MATCHES, add_record_filters, read_record_filters
from segue.cli.terminal.standard_streams import print_notice
from segue.cli.terminal.tables.usage import print_usage_table
from segue.cli.terminal.text import sanitize
from segue.core.json import Json, dumps
from segue.storage import LABELS, PERIODS, TOKENS, Total, parse_field_names

_FIGURE_NAMES = (
    "attempts",
    "errors",
    "error_rate",
    *TOKENS,
    "cache_hit_rate",
    "cost",
    "unpriced",
    "estimated",
    "p50",
    "p95",
    "p99",
)
"""The fields of JSON and CSV that come after those of the group."""

_FORMULA_STARTS = "=+-@＝＋－＠"
"""A spreadsheet runs a cell that starts with one of these, in its usual or its full-width form."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    field_names = ", ".join((*LABELS, *PERIODS))
    parser.add_argument("--by", default="purpose,model", metavar="FIELDS", help=f"of {field_names}")
    add_record_filters(parser)
    parser.add_argument("--until", metavar="WHEN", help="as --since")
    output_format = parser.add_mutually_exclusive_group()
    output_format.add_argument("--json", action="store_true", help="print JSON")
    output_format.add_argument("--csv", action="store_true", help="print CSV")


def run(args: argparse.Namespace) -> None:
    """Print one row for each group of attempts."""
    group_by = parse_field_names(args.by)
    with open_client(args) as client:
        totals = client.usage(group_by, args.since, args.until, **read_record_filters(args))
    if args.json:
        print(dumps([_flatten_total(total) for total in totals]).decode())
    elif args.csv:
        _print_csv(group_by, totals)
    elif totals:
        print_usage_table(group_by, totals)
    else:
        print_notice(NO_MATCHES)


def _flatten_total(total: Total) -> Json:
    """Put a total's group and all its figures into one flat row."""
    row: Json = dict(total.group)
    for name in _FIGURE_NAMES:
        source = total.usage if name in TOKENS else total
        row[name] = getattr(source, name)
    return row


def _print_csv(group_by: tuple[str, ...], totals: list[Total]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow([*group_by, *_FIGURE_NAMES])
    for total in totals:
        writer.writerow([_escape_cell(value) for value in _flatten_total(total).values()])


def _escape_cell(value: object) -> object:
    """Put `'` before a text that a spreadsheet would run as a formula, or turn into a number or a date."""
    if not isinstance(value, str) or not value:
        return value
    first_visible = value.lstrip()[:1]
    may_be_formula = not first_visible or first_visible in _FORMULA_STARTS or value[0] in "\t\r\n"
    looks_like_number = value.replace(".", "").isdigit()
    if may_be_formula or looks_like_number:
        return sanitize(f"'{value}")
    return sanitize(value)
