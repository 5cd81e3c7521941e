"""`segue usage`: where the money and the time went."""

import argparse
import csv
import sys

import msgspec
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from segue.cli import terminal
from segue.cli.opening import open_client
from segue.core.json import Json, dumps
from segue.storage.ledger.totals import LABELS, PERIODS, TOKENS, Total, fields

_FILTERS = ("session", "user", "project", "purpose", "model", "route", "key", "outcome")
_BAR = 10


def add_filters(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that choose records."""
    parser.add_argument("--since", metavar="WHEN", help="an age such as 24h or 7d, `today`, or a date (UTC)")
    for name in _FILTERS:
        parser.add_argument(f"--{name}", metavar="NAME", help=f"only this {name}")


def filters_of(args: argparse.Namespace) -> dict[str, str]:
    return {name: vars(args)[name] for name in _FILTERS if vars(args)[name] is not None}


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("--by", default="purpose,model", metavar="FIELDS", help=f"of {', '.join((*LABELS, *PERIODS))}")
    add_filters(parser)
    parser.add_argument("--until", metavar="WHEN", help="as --since")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print JSON")
    form.add_argument("--csv", action="store_true", help="print CSV")


def run(args: argparse.Namespace) -> None:
    """Print one row for each group."""
    by = fields(args.by)
    with open_client(args) as client:
        totals = client.usage(by, args.since, args.until, **filters_of(args))
    if args.json:
        print(dumps([_row(total) for total in totals]).decode())
    elif args.csv:
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow([*by, *_COLUMNS])
        writer.writerows(map(_cell, _row(total).values()) for total in totals)
    elif totals:
        _print(by, totals)
    else:
        terminal.notice("No calls match. A program's calls are kept only if its config sets `store`.")


_COLUMNS = (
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


def _row(total: Total) -> Json:
    counts = msgspec.structs.asdict(total.usage)
    return total.group | {name: counts[name] if name in TOKENS else getattr(total, name) for name in _COLUMNS}


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    # A spreadsheet runs a cell that starts like a formula, and makes a number or a date of one that looks like it.
    risky = value.lstrip()[:1] in "=+-@＝＋－＠" or value[0] in "\t\r\n" or value.replace(".", "").isdigit()
    return terminal.plain(f"'{value}" if risky else value) if value else value


def _print(by: tuple[str, ...], totals: list[Total]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0), collapse_padding=True)
    table.add_column(" · ".join(by).upper(), overflow="fold")
    for head in ("COST", "", "TRIES", "ERR", "IN", "CACHED", "OUT", "P50", "P95", "P99"):
        table.add_column(head, justify="right" if head else "left", no_wrap=True)
    spent = sum(total.cost for total in totals)
    for total in totals:
        eighths = round(8 * _BAR * total.cost / spent) if spent else 0
        cost = "?" if total.unpriced == total.attempts else terminal.dollars(total.cost) + "+?" * bool(total.unpriced)
        table.add_row(
            Text(terminal.plain(" · ".join(value or "-" for value in total.group.values()) or "all")),
            "~" * bool(total.estimated) + cost,
            Text("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip(), "cyan"),
            _short(total.attempts),
            f"{total.error_rate:.0%}",
            _short(total.usage.input),
            f"{total.cache_hit_rate:.0%}",
            _short(total.usage.output),
            *(terminal.seconds(value) for value in (total.p50, total.p95, total.p99)),
        )
    Console(width=None if sys.stdout.isatty() else 250, highlight=False).print(table)
    print(f"In all: {terminal.dollars(spent)} for {terminal.counted(sum(t.attempts for t in totals), 'attempt')}.")
    if unpriced := sum(total.unpriced for total in totals):
        print(f"?: {terminal.counted(unpriced, 'attempt')} of unknown price, not in the sums.")
    if estimated := sum(total.estimated for total in totals):
        print(f"~: {terminal.counted(estimated, 'attempt')} whose tokens had to be estimated.")


def _short(count: int) -> str:
    return f"{count / 1e6:.1f}M" if count >= 1e6 else f"{count / 1e3:.0f}k" if count >= 1e4 else str(count)
