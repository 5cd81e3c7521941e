"""`segue memory`: a user's long-term memories."""

import argparse

from segue.cli import terminal
from segue.cli.opening import open_client
from segue.core.errors import InputError
from segue.core.json import dumps


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("action", nargs="?", choices=("list", "add", "search", "delete"), default="list")
    parser.add_argument("words", nargs="*", metavar="TEXT", help="a fact to add, a query, or ids to delete")
    parser.add_argument("-u", "--user", required=True, metavar="NAME", help="whose memories")
    parser.add_argument("--all", action="store_true", help="with delete: all of the user's memories")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    """List, add, search or delete."""
    text, user = " ".join(args.words), args.user
    if bool(text) == (args.action == "list" or args.all) or (args.all and args.action != "delete"):
        raise InputError("`add` and `search` take a text, `delete` takes ids or --all, and `list` takes nothing.")
    with open_client(args) as client:
        if args.action == "delete":
            count = client.memory.clear(user=user) if args.all else client.memory.delete(*args.words, user=user)
            if count < len(set(args.words)):
                raise InputError(f"{user} had only {count} of those ids. `segue memory list` shows them.")
            terminal.notice(f"Deleted {count}.")
            return
        if args.action == "add":
            memories = [client.memory.add(text, user=user)]
        else:
            memories = client.memory.search(text, user=user, limit=10) if text else client.memory.list(user=user)
    if args.json:
        print(dumps(memories).decode())
    elif not memories:
        terminal.notice("No memories.")
    for memory in () if args.json else memories:
        print(terminal.plain(f"{memory.id}  {memory.text}"))
