"""`segue ask`: one question, and only the answer on stdout."""

import argparse
import contextlib
import os
import select
import stat
import sys
from pathlib import Path

from segue.cli import calls, terminal
from segue.cli.opening import open_client
from segue.cli.watching import watch
from segue.core import bridge
from segue.core.errors import ConfigError, InputError
from segue.core.json import dumps
from segue.core.messages import Part, attach

_PATIENCE = 2.0
"""Seconds of silence on stdin after which it may be one that a program has merely left open."""


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the question; piped text is put before it")
    calls.add_options(parser)
    parser.add_argument("-f", "--file", action="append", default=[], help="attach a file; may be repeated")
    parser.add_argument("--json", action="store_true", help="print the reply with its model, usage and cost")


def run(args: argparse.Namespace) -> None:
    """Ask, and print the answer."""
    options, files = calls.options_of(args), [attach(path) for path in args.file]
    prompt = " ".join(word for word in args.prompt if word != "-")
    with open_client(args) as client:
        piped = _piped(needed="-" in args.prompt or not (prompt or files))
        text = "\n\n".join(filter(str.strip, [piped.rstrip("\n"), prompt]))
        parts: list[str | Part] = [*files, text] if text else [*files]
        if not parts:
            raise InputError('There is nothing to ask. Give a prompt, as in: segue ask "Why is the sky blue?"')
        model = options["model"] = args.model or calls.default_model(client)
        if sys.stdout.isatty():
            with contextlib.suppress(ConfigError):  # A download's progress bar needs the screen before the answer does.
                bridge.run(client.runtime.preparer.load_facts(calls.plan_for(client, model).first))
        reply = watch(client.stream(parts, **calls.with_ceiling(model, options)), answer=not args.json)
    for change in reply.changes:
        terminal.notice(f"Note: {change}")
    if args.json:
        document = dumps(calls.as_json(reply)).decode()
        print(terminal.plain(document) if sys.stdout.isatty() else document)


def _piped(needed: bool) -> str:
    """The text on stdin. A pipeline is waited for however slow it is, as an answer without its text would be wrong."""
    if sys.stdin.isatty() and not needed:
        return ""
    if sys.stdin.isatty():
        terminal.notice("Type the question, then Ctrl-D on a line of its own.")
    elif not needed and sys.platform != "win32" and not select.select([sys.stdin], [], [], _PATIENCE)[0]:
        if _left_open():
            terminal.notice("Nothing came on stdin, so it is left out. Add - to the prompt to wait for it.")
            return ""
        terminal.notice("Waiting for the text on stdin. If there is none, add < /dev/null.")
    text = sys.stdin.read()
    if "\0" in text:
        raise InputError("The piped input is not UTF-8 text. Attach a picture, a PDF or a recording with -f FILE.")
    return text


def _left_open() -> bool:
    """Whether stdin comes from a program that started this one, and not from an earlier command of a pipeline."""
    stdin, pid = os.fstat(sys.stdin.fileno()), os.getppid()
    if not stat.S_ISFIFO(stdin.st_mode):  # Node gives its children a socket.
        return True
    with contextlib.suppress(OSError):  # Only Linux shows who holds the writing end of a pipe.
        while pid:
            for held in Path(f"/proc/{pid}/fd").iterdir():
                with contextlib.suppress(OSError):
                    if os.readlink(held) == f"pipe:[{stdin.st_ino}]" and held.lstat().st_mode & stat.S_IWUSR:
                        return True
            pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
    return False
