"""`segue logs`: prints the latest attempts, and can go on printing new ones."""

import argparse
import time
from collections.abc import Iterable

from segue.cli.client_setup import open_client
from segue.cli.record_filters import NO_MATCHES, add_record_filters, read_record_filters
from segue.cli.terminal.attempt_log import format_attempt
from segue.cli.terminal.standard_streams import print_notice
from segue.client import Client
from segue.core.json import dumps
from segue.core.records import Attempt

_POLL_SECONDS = 1
_LOOK_BACK_SECONDS = 3600
"""How far back each poll reads. A record has the time at which its attempt began, but is written when it ends."""
_MAX_RECORDS_PER_POLL = 5000

_Records = dict[bytes, Attempt]
"""Records under their JSON, by which one that was already printed is recognised."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", type=int, default=20, metavar="N", help="how many to show (default: 20)")
    parser.add_argument("-f", "--follow", action="store_true", help="go on showing new ones")
    add_record_filters(parser)
    parser.add_argument("--json", action="store_true", help="print each record as a line of JSON")


def run(args: argparse.Namespace) -> None:
    """Print the latest records, and with `--follow` those that come after them."""
    filters = read_record_filters(args)
    with open_client(args) as client:
        # This is read first, so that a record which is written between the two reads is not lost.
        already_stored = _read_recent(client, filters) if args.follow else {}
        latest = _index_by_json(client.records(args.n, args.since, **filters))
        _print_records(latest, as_json=args.json)
        if args.follow:
            _follow(client, filters, already_stored | latest, as_json=args.json)
        elif not latest:
            print_notice(NO_MATCHES)


def _follow(client: Client, filters: dict[str, str], known: _Records, *, as_json: bool) -> None:
    """Print each record that is not yet known, until the user interrupts."""
    while True:
        time.sleep(_POLL_SECONDS)
        recent = _read_recent(client, filters)
        new = {encoded: record for encoded, record in recent.items() if encoded not in known}
        _print_records(new, as_json=as_json)
        known = recent


def _read_recent(client: Client, filters: dict[str, str]) -> _Records:
    since = time.time() - _LOOK_BACK_SECONDS
    return _index_by_json(client.records(_MAX_RECORDS_PER_POLL, since, **filters))


def _index_by_json(records: Iterable[Attempt]) -> _Records:
    return {dumps(record): record for record in records}


def _print_records(records: _Records, *, as_json: bool) -> None:
    for encoded, record in records.items():
        print(encoded.decode() if as_json else format_attempt(record), flush=True)
