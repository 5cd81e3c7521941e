"""`segue logs`: the latest attempts, one on a line."""

import argparse
import time

from segue.cli import terminal
from segue.cli.opening import open_client
from segue.cli.usage import add_filters, filters_of
from segue.core.json import dumps
from segue.core.replies import Attempt

_OVERLAP = 3600
"""Seconds that following looks back. A record has the time of its start, and is written at its end."""
_MOST = 5000


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("-n", type=int, default=20, metavar="N", help="how many to show (default: 20)")
    parser.add_argument("-f", "--follow", action="store_true", help="go on showing new ones")
    add_filters(parser)
    parser.add_argument("--json", action="store_true", help="print each record as a line of JSON")


def run(args: argparse.Namespace) -> None:
    """Print the latest records, and with --follow those that come after."""
    where = filters_of(args)
    with open_client(args) as client:

        def lately() -> dict[bytes, Attempt]:
            return {dumps(record): record for record in client.records(_MOST, time.time() - _OVERLAP, **where)}

        seen = lately() if args.follow else {}
        new = {dumps(record): record for record in client.records(args.n, args.since, **where)}
        if not (new or args.follow):
            terminal.notice("No calls match. A program's calls are kept only if its config sets `store`.")
        while True:
            for line, record in new.items():
                print(line.decode() if args.json else terminal.plain(_described(record)), flush=True)
            if not args.follow:
                return
            time.sleep(1)
            before, seen = seen | new, lately()
            new = {line: record for line, record in seen.items() if line not in before}


def _described(record: Attempt) -> str:
    usage, about = record.usage, "~" * record.usage.estimated
    first = f" (first output {terminal.seconds(record.first_output)})" if record.first_output is not None else ""
    booked = [f"{name}={value}" for name in ("session", "user", "project", "key") if (value := getattr(record, name))]
    cells = [
        time.strftime("%m-%d %H:%M:%S", time.localtime(record.time)),
        record.outcome + (f" (attempt {record.number})" if record.number > 1 else ""),
        record.purpose,
        record.model,
        f"{terminal.seconds(record.latency)}{first}",
        f"{about}{usage.input:,} in, {about}{usage.output:,} out",
        terminal.dollars(record.cost),
        *booked,
    ]
    notes = [record.error] * bool(record.error) + [str(change) for change in record.changes]
    return "\n".join(
        [" ".join("  ".join(cells).splitlines()), *(f"    {terminal.one_line(note, 200)}" for note in notes)]
    )
