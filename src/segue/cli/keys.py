"""`segue keys`: the gateway's keys."""

import argparse
import time

from segue.cli import terminal
from segue.cli.opening import open_client
from segue.config.settings import Budget
from segue.core import bridge
from segue.core.errors import InputError
from segue.core.json import dumps
from segue.gateway.keys import Key, Keys
from segue.routing.limits import RateLimits

_CAPS = {"rpm": "requests a minute", "tpm": "tokens a minute", "concurrency": "requests at a time"}


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("action", nargs="?", choices=("list", "create", "revoke"), default="list")
    parser.add_argument("name", nargs="?", metavar="NAME")
    parser.add_argument("--admin", action="store_true", help="it also opens the page and the metrics")
    parser.add_argument("--routes", default="", metavar="A,B", help="what it may ask for; * is any text (default: all)")
    for name, meaning in _CAPS.items():
        parser.add_argument(f"--{name}", type=int, metavar="N", help=f"the most {meaning}")
    parser.add_argument("--budget", type=float, metavar="USD", help="the most that it may spend")
    parser.add_argument("--per", choices=("day", "month", "total"), default="total", help="the budget's period")
    parser.add_argument("--json", action="store_true", help="with list: print JSON")


def run(args: argparse.Namespace) -> None:
    """Create, list or revoke. A new key alone goes to stdout."""
    if bool(args.name) == (args.action == "list"):
        raise InputError("`create` and `revoke` take a name, and `list` takes none.")
    with open_client(args) as client:
        keys = Keys(client.runtime.storage)
        if args.action == "create":
            print(bridge.run(keys.create(_key(args))), flush=True)
            terminal.notice("Copy the key now: only its digest is stored. The gateway now needs a key for every call.")
        elif args.action == "revoke":
            bridge.run(keys.revoke(args.name))
            terminal.notice(f"Revoked {args.name}.")
        elif args.json:
            print(dumps(bridge.run(keys.all())).decode())
        elif not (found := bridge.run(keys.all())):
            terminal.notice("No keys. The gateway serves only localhost until `segue keys create NAME`.")
        else:
            width = max(len(key.name) for key in found)
            print(terminal.plain("\n".join(f"{key.name:<{width}}  {_described(key)}" for key in found)))


def _key(args: argparse.Namespace) -> Key:
    caps = {name: getattr(args, name) for name in _CAPS}
    if any(cap is not None and cap < 1 for cap in caps.values()) or not 0 <= (args.budget or 0) <= 9_000_000:
        raise InputError("A limit must be at least 1, and a budget from 0 to 9,000,000.")
    return Key(
        name=args.name,
        admin=args.admin,
        routes=tuple(args.routes.replace(",", " ").split()),
        caps=RateLimits(**caps),
        budgets=() if args.budget is None else (Budget(usd=args.budget, by="key", per=args.per),),
    )


def _described(key: Key) -> str:
    facts = ["revoked"] if key.revoked else ["admin"] if key.admin else []
    facts.append(" ".join(key.routes) or "all routes")
    facts += [f"{cap:,} {meaning}" for name, meaning in _CAPS.items() if (cap := getattr(key.caps, name))]
    facts += [f"${b.usd:g} {'in all' if b.per == 'total' else f'a {b.per}'}" for b in key.budgets]
    return f"{time.strftime('%Y-%m-%d', time.localtime(key.created))}  {', '.join(facts)}"
