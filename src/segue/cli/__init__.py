"""The `segue` command. Each command is a module with `arguments(parser)` and `run(args)`, imported only when run."""

import argparse
import contextlib
import importlib
import os
import sys
from collections.abc import Sequence

from segue.cli import terminal
from segue.core.errors import Error
from segue.core.secret import redact

COMMANDS = {
    "ask": "Ask one question and print the answer.",
    "chat": "Hold a conversation that can move between models.",
    "image": "Draw pictures and save them.",
    "models": "List and search the catalogue.",
    "sessions": "List, show, export, import and delete saved chats.",
    "batch": "Answer each line of a JSON Lines file.",
    "usage": "Show where the money and the time went.",
    "logs": "Show and follow the latest calls.",
    "memory": "List, add, search and delete a user's long-term memories.",
    "serve": "Run the gateway.",
    "keys": "Create, list and revoke the gateway's keys.",
    "doctor": "Check the config and each provider that is set up.",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    terminal.prepare()
    try:
        status = _run(argv)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        terminal.notice("Interrupted.")
        with contextlib.suppress(OSError):
            sys.stdout.flush()
        os._exit(130)  # An ordinary exit would wait for a download on a worker thread.
    except BrokenPipeError:
        status = 141  # The reader has left, as `head` does. Other tools die of SIGPIPE without a word.
    except Exception as problem:
        if os.environ.get("SEGUE_DEBUG"):
            raise
        terminal.failure(explain(problem))
        status = 1
    try:
        sys.stdout.flush()
    except OSError:  # Python flushes once more at exit, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return status


def explain(problem: Exception) -> str:
    """A failure as one message."""
    if isinstance(problem, Error):
        return str(problem)
    if isinstance(problem, OSError) and problem.strerror:
        return f"{problem.filename}: {problem.strerror}." if problem.filename else f"{problem.strerror}."
    return redact(f"Unexpected {type(problem).__name__}: {problem}. Set SEGUE_DEBUG=1 to see where.")


def _run(argv: Sequence[str] | None) -> int:
    common = argparse.ArgumentParser("segue", add_help=False, allow_abbrev=False)
    common.add_argument("--config", metavar="FILE", help="the config (default: SEGUE_CONFIG, else your own)")
    args, rest = common.parse_known_args(argv)
    if not rest or rest[0] not in COMMANDS:
        return _overview(common, rest)
    name = rest[0]
    command = importlib.import_module(f"segue.cli.{name}")
    parser = argparse.ArgumentParser(f"segue {name}", description=COMMANDS[name], parents=[common], allow_abbrev=False)
    command.arguments(parser)
    return command.run(parser.parse_args(rest[1:], args)) or 0


def _overview(common: argparse.ArgumentParser, rest: list[str]) -> int:
    parser = argparse.ArgumentParser("segue", description="One interface to every LLM.", parents=[common])
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if parser.parse_args(rest).version:
        from importlib.metadata import version

        print("segue", version("segue"))
    else:
        parser.print_help()
    return 0
