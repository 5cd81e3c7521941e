"""`segue chat`: a saved conversation that can move between models."""

import argparse
import shlex
import sys
from collections.abc import Callable

from segue.cli import calls, explain, slash, terminal
from segue.cli.conversation import Conversation
from segue.cli.opening import open_client
from segue.client import Client
from segue.core.errors import Error


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    calls.add_options(parser)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("-c", "--continue", dest="resume", action="store_true", help="go on with the last chat")
    which.add_argument("--session", metavar="ID", help="go on with this chat, or begin it")
    parser.add_argument("--no-tools", action="store_true", help="do not start the config's MCP servers")
    parser.add_argument("--hide-reasoning", action="store_true", help="do not show what the model thinks")


def run(args: argparse.Namespace) -> int:
    """Chat until the input ends. With piped input, each line is a turn, and a failed one fails the command."""
    with open_client(args) as client:
        id = _last(client) if args.resume else args.session
        if tools := [] if args.no_tools else client.mcp():
            terminal.notice(f"Tools from MCP: {', '.join(tool.name for tool in tools)}. Each run needs your yes.")
        chat = Conversation(client, id, calls.options_of(args), not args.hide_reasoning, tools)
        _greet(chat)
        failed = _converse(chat, _reader(client))
        if chat.session.messages:
            config = ["--config", args.config] if args.config else []
            again = shlex.join(["segue", "chat", *config, "--session", chat.session.id])
            terminal.notice(f"Saved. To go on: {again}")
    return int(failed and not sys.stdin.isatty())


def _last(client: Client) -> str | None:
    # A session with an owner belongs to some application that shares the store.
    id = next((head.id for head in client.sessions() if head.user is None and not head.id.startswith("gateway:")), None)
    if id is None:
        terminal.notice("There is no saved chat yet, so this is a new one.")
    return id


def _greet(chat: Conversation) -> None:
    if messages := chat.session.messages:
        terminal.notice(f"Continuing {chat.session.id}, {terminal.counted(len(messages), 'message')}. It ended:")
        for message in messages[-2:]:
            terminal.notice(f"  {message.role}: {terminal.one_line(message.text, 66)}")
    terminal.notice(f"Chatting with {chat.model}.")
    if sys.stdin.isatty():
        terminal.notice("/model switches, /help lists the commands, Ctrl-D leaves.")


def _reader(client: Client) -> Callable[[], str]:
    if sys.stdin.isatty() and sys.stdout.isatty():
        from segue.cli.editor import line_editor

        return line_editor(client)
    return input


def _converse(chat: Conversation, read: Callable[[], str]) -> bool:
    failed = False
    while not chat.over:
        line = ""
        try:
            line = read().rstrip()
            if line and not slash.obey(chat, line):
                chat.send(line)
        except EOFError:
            break
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
            terminal.notice("Cancelled. The up arrow brings your line back." if line else "Ctrl-D or /exit leaves.")
        except (Error, OSError) as problem:
            if isinstance(problem, OSError) and problem.filename is None:  # The terminal or the pipe itself has gone.
                raise
            terminal.failure(explain(problem))
            failed = True
    return failed
