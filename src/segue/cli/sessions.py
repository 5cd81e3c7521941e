"""`segue sessions`: the saved chats."""

import argparse
import codecs
import os
import sys
import time
from pathlib import Path

import msgspec
from msgspec import Struct

from segue.agent.repository import SessionSnapshot
from segue.agent.state import decode_state
from segue.cli import terminal
from segue.cli.opening import open_client
from segue.cli.watching import tool_line
from segue.client import Client
from segue.core import bridge
from segue.core.errors import InputError, SessionError
from segue.core.inputs import to_storable_messages
from segue.core.json import Json, dumps
from segue.core.messages import Media, Message, Text, ToolCall, ToolResult

VERSION = 1


class Export(Struct, frozen=True, kw_only=True, tag="segue-session", tag_field="format"):
    """A session as a file."""

    version: int
    id: str | None = None
    user: str | None = None
    fields: Json = {}
    messages: list[Message]


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.set_defaults(action=_list, json=False)
    actions = parser.add_subparsers(metavar="ACTION")
    listing, show, export, load, delete = (
        _action(actions.add_parser(action.__name__[1:], help=action.__doc__), action)
        for action in (_list, _show, _export, _import, _delete)
    )
    for place in (parser, listing):
        place.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="list as JSON")
    show.add_argument("id", metavar="ID")
    export.add_argument("id", metavar="ID")
    export.add_argument("-o", "--output", metavar="FILE", help="a new file (default: stdout)")
    load.add_argument("file", metavar="FILE", help="an export, or a JSON list of OpenAI-style messages; - is stdin")
    load.add_argument("--id", help="store it under this id")
    delete.add_argument("ids", nargs="+", metavar="ID")


def _action(parser: argparse.ArgumentParser, action: object) -> argparse.ArgumentParser:
    parser.set_defaults(action=action)
    return parser


def run(args: argparse.Namespace) -> None:
    """Run the chosen action."""
    with open_client(args) as client:
        args.action(client, args)


def _read(client: Client, id: str) -> SessionSnapshot:
    if loaded := bridge.run(client.repository.read(id)):
        return loaded
    raise SessionError(f"There is no session {id}. `segue sessions` lists them.")


def _list(client: Client, args: argparse.Namespace) -> None:
    """List the sessions, the last used first (the default)."""
    heads = client.sessions()
    if args.json:
        rows = [
            {"id": h.id, "updated": h.updated, "messages": h.length, "model": h.fields.get("model"), "user": h.user}
            for h in heads
        ]
        print(dumps(rows).decode())
    elif not heads:
        terminal.notice("There are no saved chats. `segue chat` begins one.")
    else:
        width = min(max(2, *(len(head.id) for head in heads)), 36)
        print(f"{'ID':<{width}}  {'LAST USED':<16}  MESSAGES  MODEL")
        for head in heads:
            used = time.strftime("%Y-%m-%d %H:%M", time.localtime(head.updated))
            line = f"{head.id:<{width}}  {used}  {head.length:>8,}  {head.fields.get('model') or '-'}"
            print(terminal.plain(line).replace("\n", " "))


def _show(client: Client, args: argparse.Namespace) -> None:
    """Print a conversation."""
    loaded = _read(client, args.id)
    system = loaded.head.fields.get("system")
    for message in [Message.of("system", system), *loaded.messages] if system else loaded.messages:
        origin = message.origin
        lines = [f"── {message.role}{f' ({origin.provider}/{origin.model})' if origin else ''}"]
        for part in message.parts:
            if isinstance(part, Text):
                lines.append(part.text)
            elif isinstance(part, ToolCall | ToolResult):
                lines.append(tool_line(part))
            elif isinstance(part, Media):
                lines.append(f"[{part.name or part.url or part.media_type}]")
        print(terminal.plain("\n".join(lines)), end="\n\n")


def _export(client: Client, args: argparse.Namespace) -> None:
    """Write a session as JSON."""
    loaded = _read(client, args.id)
    head = loaded.head
    export = Export(version=VERSION, id=head.id, user=head.user, fields=head.fields, messages=loaded.messages)
    document = msgspec.json.format(dumps(export)) + b"\n"
    if args.output in (None, "-"):
        sys.stdout.write(terminal.plain(document.decode()) if sys.stdout.isatty() else document.decode())
    else:
        with open(args.output, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(document)


def _import(client: Client, args: argparse.Namespace) -> None:
    """Store a session from a file, and print its id."""
    data = sys.stdin.buffer.read() if args.file == "-" else Path(args.file).read_bytes()
    try:
        export = _parse(data.removeprefix(codecs.BOM_UTF8))
    except (msgspec.MsgspecError, ValueError, RecursionError) as problem:
        raise InputError(f"Cannot import {args.file}: {str(problem).rstrip('.')}.") from None
    id = client.session(args.id or export.id).id
    bridge.run(client.repository.create_with_history(id, export.user, export.messages, decode_state(export.fields)))
    terminal.notice(f"Imported {terminal.counted(len(export.messages), 'message')}.")
    print(terminal.plain(id))


def _parse(data: bytes) -> Export:
    document = msgspec.json.decode(data)
    if isinstance(document, list):
        return Export(version=VERSION, messages=to_storable_messages(msgspec.convert(document, list[Json])))
    if not isinstance(document, dict) or document.get("format") != Export.__struct_config__.tag:
        raise InputError("it is neither an exported session nor a list of messages")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise InputError(f"it has version {version}, and this Segue reads up to {VERSION}. Upgrade Segue")
    export = msgspec.json.decode(data, type=Export)
    decode_state(export.fields)
    return export


def _delete(client: Client, args: argparse.Namespace) -> None:
    """Delete sessions."""
    # Only the heads are read, so that a session with a damaged message can be deleted too.
    known = {head.id for head in client.sessions()}
    if missing := [id for id in args.ids if id not in known]:
        raise SessionError(f"There is no session {missing[0]}, so nothing was deleted. `segue sessions` lists them.")
    for id in args.ids:
        bridge.run(client.repository.store.delete(id))
        terminal.notice(f"Deleted {id}.")
