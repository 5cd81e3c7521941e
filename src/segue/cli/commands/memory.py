"""`segue memory`: lists, adds, searches and deletes a user's long-term memories."""

import argparse

from segue.cli.client_setup import open_client
from segue.cli.terminal.standard_streams import print_notice
from segue.cli.terminal.text import sanitize
from segue.client import Client
from segue.core.errors import InputError
from segue.core.json import dumps
from segue.storage import Memory

_MAX_SEARCH_RESULTS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "add", "search", "delete"), default="list")
    parser.add_argument("words", nargs="*", metavar="TEXT", help="a fact to add, a query, or ids to delete")
    parser.add_argument("-u", "--user", required=True, metavar="NAME", help="whose memories")
    parser.add_argument("--all", action="store_true", help="with delete: all of the user's memories")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    """Run the chosen action, and print the memories that it adds or finds."""
    text = " ".join(args.words)
    _check_arguments(args.action, has_text=bool(text), has_all=args.all)
    with open_client(args) as client:
        if args.action == "delete":
            _delete_memories(client, args)
            return
        if args.action == "add":
            memories = [client.memory.add(text, user=args.user)]
        elif args.action == "search":
            memories = client.memory.search(text, user=args.user, limit=_MAX_SEARCH_RESULTS)
        else:
            memories = client.memory.list(user=args.user)
    _print_memories(memories, as_json=args.json)


def _check_arguments(action: str, *, has_text: bool, has_all: bool) -> None:
    """Raise an `InputError` unless an action is given just what it takes."""
    if has_all:
        is_valid = action == "delete" and not has_text
    elif action == "list":
        is_valid = not has_text
    else:
        is_valid = has_text
    if not is_valid:
        raise InputError("`add` and `search` take a text, `delete` takes ids or --all, and `list` takes nothing.")


def _delete_memories(client: Client, args: argparse.Namespace) -> None:
    """Delete the named memories, or all. If an id is unknown, the others are still deleted and the command fails."""
    ids = args.words
    deleted = client.memory.clear(user=args.user) if args.all else client.memory.delete(*ids, user=args.user)
    if deleted < len(set(ids)):
        raise InputError(f"{args.user} had only {deleted} of those ids. `segue memory list` shows them.")
    print_notice(f"Deleted {deleted}.")


def _print_memories(memories: list[Memory], *, as_json: bool) -> None:
    if as_json:
        print(dumps(memories).decode())
    elif not memories:
        print_notice("No memories.")
    else:
        for memory in memories:
            print(sanitize(f"{memory.id}  {memory.text}"))
