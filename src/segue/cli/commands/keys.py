"""`segue keys`: creates, lists and revokes the keys of the gateway."""

import argparse
import time

from segue.cli.client_setup import open_client
from segue.cli.terminal.standard_streams import print_notice
from segue.cli.terminal.text import sanitize
from segue.config.settings import MAX_BUDGET_USD, Budget
from segue.core import bridge
from segue.core.errors import InputError
from segue.core.json import dumps
from segue.gateway.keys import Key, Keys
from segue.routing.limits import RateLimits

_LIMIT_UNITS = {"rpm": "requests a minute", "tpm": "tokens a minute", "concurrency": "requests at a time"}
"""Each field of `RateLimits` that has an option, with what it counts."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "create", "revoke"), default="list")
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("--admin", action="store_true", help="it also opens the page and the metrics")
    parser.add_argument("--routes", default="", metavar="A,B", help="what it may ask for; * is any text (default: all)")
    for name, unit in _LIMIT_UNITS.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=f"the most {unit}")
    parser.add_argument("--budget", type=float, metavar="USD", help="the most that it may spend")
    parser.add_argument("--per", choices=("day", "month", "total"), default="total", help="the budget's period")
    parser.add_argument("--json", action="store_true", help="with list: print JSON")


def run(args: argparse.Namespace) -> None:
    """Run the chosen action. For `create`, only the new secret goes to stdout, so a script can capture it."""
    needs_name = args.action != "list"
    if bool(args.name) != needs_name:
        raise InputError("`create` and `revoke` take a name, and `list` takes none.")
    with open_client(args) as client:
        keys = Keys(client.runtime.storage)
        if args.action == "create":
            secret = bridge.run(keys.create(_build_key(args)))
            print(secret, flush=True)
            print_notice("Copy the key now: only its digest is stored. The gateway now needs a key for every call.")
        elif args.action == "revoke":
            bridge.run(keys.revoke(args.name))
            print_notice(f"Revoked {args.name}.")
        else:
            _print_keys(bridge.run(keys.all()), as_json=args.json)


def _build_key(args: argparse.Namespace) -> Key:
    """Check the options of `create`, and build the key that they describe."""
    limits = {name: getattr(args, name) for name in _LIMIT_UNITS}
    limits_are_valid = all(limit is None or limit >= 1 for limit in limits.values())
    budget_is_valid = args.budget is None or 0 <= args.budget <= MAX_BUDGET_USD
    if not (limits_are_valid and budget_is_valid):
        raise InputError(f"A limit must be at least 1, and a budget from 0 to {MAX_BUDGET_USD:,}.")
    return Key(
        name=args.name,
        admin=args.admin,
        routes=tuple(args.routes.replace(",", " ").split()),
        caps=RateLimits(**limits),
        budgets=() if args.budget is None else (Budget(usd=args.budget, by="key", per=args.per),),
    )


def _print_keys(keys: list[Key], *, as_json: bool) -> None:
    if as_json:
        print(dumps(keys).decode())
    elif not keys:
        print_notice("No keys. The gateway serves only localhost until `segue keys create NAME`.")
    else:
        name_width = max(len(key.name) for key in keys)
        for key in keys:
            created = time.strftime("%Y-%m-%d", time.localtime(key.created))
            print(sanitize(f"{key.name:<{name_width}}  {created}  {_describe_permissions(key)}"))


def _describe_permissions(key: Key) -> str:
    """Say what a key may do, as in `admin, all routes, 60 requests a minute, $5 a day`."""
    phrases = []
    if key.revoked:
        phrases.append("revoked")
    elif key.admin:
        phrases.append("admin")
    phrases.append(" ".join(key.routes) or "all routes")
    for name, unit in _LIMIT_UNITS.items():
        if limit := getattr(key.caps, name):
            phrases.append(f"{limit:,} {unit}")
    for budget in key.budgets:
        period = "in all" if budget.per == "total" else f"a {budget.per}"
        phrases.append(f"${budget.usd:g} {period}")
    return ", ".join(phrases)
