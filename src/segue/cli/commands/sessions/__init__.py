"""`segue sessions`: lists, shows, exports, imports and deletes saved chats."""

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

from segue.agent.repository import SessionSnapshot
from segue.agent.state import decode_state, decode_state_strictly
from segue.cli.client_setup import open_client
from segue.cli.commands.sessions.export_format import decode_export, encode_export
from segue.cli.terminal.quantities import format_count
from segue.cli.terminal.standard_streams import print_notice
from segue.cli.terminal.tables.sessions import SessionRow, print_session_table
from segue.cli.terminal.text import sanitize
from segue.cli.terminal.transcript import print_message
from segue.client import Client
from segue.core import bridge
from segue.core.errors import InputError, SessionError
from segue.core.json import dumps
from segue.core.messages import Message

_Action = Callable[[Client, argparse.Namespace], None]

_PRIVATE_FILE_MODE = 0o600


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list_sessions, json=False)
    subparsers = parser.add_subparsers(metavar="ACTION")

    def add_action(name: str, action: _Action, summary: str) -> argparse.ArgumentParser:
        action_parser = subparsers.add_parser(name, help=summary)
        action_parser.set_defaults(action=action)
        return action_parser

    list_parser = add_action("list", _list_sessions, "List the sessions, the last used first (the default).")
    # `--json` may stand before or after `list`. With a default of its own, the second would undo the first.
    parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="list as JSON")
    list_parser.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="list as JSON")

    show_parser = add_action("show", _show_session, "Print a conversation.")
    show_parser.add_argument("id", metavar="ID")

    export_parser = add_action("export", _export_session, "Write a session as JSON.")
    export_parser.add_argument("id", metavar="ID")
    export_parser.add_argument("-o", "--output", metavar="FILE", help="a new file (default: stdout)")

    import_parser = add_action("import", _import_session, "Store a session from a file, and print its id.")
    import_parser.add_argument(
        "file", metavar="FILE", help="an export, or a JSON list of OpenAI-style messages; - is stdin"
    )
    import_parser.add_argument("--id", help="store it under this id")

    delete_parser = add_action("delete", _delete_sessions, "Delete sessions.")
    delete_parser.add_argument("ids", nargs="+", metavar="ID")


def run(args: argparse.Namespace) -> None:
    """Run the chosen action."""
    with open_client(args) as client:
        args.action(client, args)


def _list_sessions(client: Client, args: argparse.Namespace) -> None:
    rows = [
        SessionRow(
            id=head.id,
            updated=head.updated,
            messages=head.length,
            model=decode_state(head.fields).model,
            user=head.user,
        )
        for head in client.sessions()
    ]
    if args.json:
        print(dumps(rows).decode())
    elif rows:
        print_session_table(rows)
    else:
        print_notice("There are no saved chats. `segue chat` begins one.")


def _show_session(client: Client, args: argparse.Namespace) -> None:
    snapshot = _read_session(client, args.id)
    if snapshot.state.system:
        print_message(Message.of("system", snapshot.state.system))
    for message in snapshot.messages:
        print_message(message)


def _export_session(client: Client, args: argparse.Namespace) -> None:
    """Write a session to stdout, or to a new file that only its owner may read."""
    document = encode_export(_read_session(client, args.id))
    if args.output in (None, "-"):
        text = document.decode()
        sys.stdout.write(sanitize(text) if sys.stdout.isatty() else text)
    else:
        with open(args.output, "xb", opener=_open_private) as file:
            file.write(document)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, _PRIVATE_FILE_MODE)


def _import_session(client: Client, args: argparse.Namespace) -> None:
    """Store a session from a file, and print its id. The whole file is checked before the store is opened."""
    data = sys.stdin.buffer.read() if args.file == "-" else Path(args.file).read_bytes()
    try:
        export = decode_export(data)
        decode_state_strictly(export.fields)  # This refuses a file with a damaged field.
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        reason = str(error).rstrip(".")
        raise InputError(f"Cannot import {args.file}: {reason}.") from None
    # Opening a session checks the id, or makes one up. It stores nothing.
    session_id = client.session(args.id or export.id).id
    bridge.run(client.repository.create_with_history(session_id, export.user, export.messages, export.fields))
    print_notice(f"Imported {format_count(len(export.messages), 'message')}.")
    print(sanitize(session_id))


def _delete_sessions(client: Client, args: argparse.Namespace) -> None:
    """Delete the named sessions, or none of them if one does not exist."""
    # Only the heads are read, so that a session with a damaged message can be deleted too.
    stored_ids = {head.id for head in client.sessions()}
    for session_id in args.ids:
        if session_id not in stored_ids:
            raise SessionError(
                f"There is no session {session_id}, so nothing was deleted. `segue sessions` lists them."
            )
    for session_id in args.ids:
        bridge.run(client.repository.store.delete(session_id))
        print_notice(f"Deleted {session_id}.")


def _read_session(client: Client, session_id: str) -> SessionSnapshot:
    snapshot = bridge.run(client.repository.read(session_id))
    if snapshot is None:
        raise SessionError(f"There is no session {session_id}. `segue sessions` lists them.")
    return snapshot
