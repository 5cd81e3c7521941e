"""`segue chat`: holds a saved conversation that can move between models."""

import argparse
import shlex
import sys
from collections.abc import Callable

import platformdirs

from segue.cli.call_options import add_call_options, read_call_options
from segue.cli.client_setup import open_client
from segue.cli.commands.chat.conversation import Conversation
from segue.cli.commands.chat.slash_commands import parse_slash_command
from segue.cli.failures import describe_failure
from segue.cli.terminal.quantities import format_count
from segue.cli.terminal.standard_streams import print_error, print_notice
from segue.cli.terminal.text import shorten
from segue.client import Client
from segue.core.errors import Error
from segue.core.tools import Tool

_GATEWAY_SESSION_PREFIX = "gateway:"

# A chat that is continued begins with a recap of its last messages.
_RECAP_MESSAGES = 2
_RECAP_WIDTH = 66


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_call_options(parser)
    which_chat = parser.add_mutually_exclusive_group()
    which_chat.add_argument("-c", "--continue", dest="resume", action="store_true", help="go on with the last chat")
    which_chat.add_argument("--session", metavar="ID", help="go on with this chat, or begin it")
    parser.add_argument("--no-tools", action="store_true", help="do not start the config's MCP servers")
    parser.add_argument("--hide-reasoning", action="store_true", help="do not show what the model thinks")


def run(args: argparse.Namespace) -> int:
    """Chat until the input ends. With piped input each line is a turn, and a failed turn fails the command."""
    with open_client(args) as client:
        session_id = _find_last_chat(client) if args.resume else args.session
        tools = [] if args.no_tools else _start_mcp_tools(client)
        options = read_call_options(args)
        conversation = Conversation(client, session_id, options, tools, show_reasoning=not args.hide_reasoning)
        _print_greeting(conversation)
        all_succeeded = _run_input_loop(conversation, _create_reader(client))
        if conversation.session.messages:
            _print_how_to_continue(conversation.session.id, args.config)
    return 0 if all_succeeded or sys.stdin.isatty() else 1


def _find_last_chat(client: Client) -> str | None:
    """Return the id of the chat that was used last, or None if there is none."""
    for head in client.sessions():
        # A session that has a user belongs to some application that shares the store.
        if head.user is None and not head.id.startswith(_GATEWAY_SESSION_PREFIX):
            return head.id
    print_notice("There is no saved chat yet, so this is a new one.")
    return None


def _start_mcp_tools(client: Client) -> list[Tool]:
    """Start the config's MCP servers, and tell the user which tools they offer."""
    tools = client.mcp()
    if tools:
        names = ", ".join(tool.name for tool in tools)
        print_notice(f"Tools from MCP: {names}. Each run needs your yes.")
    return tools


def _print_greeting(conversation: Conversation) -> None:
    messages = conversation.session.messages
    if messages:
        print_notice(f"Continuing {conversation.session.id}, {format_count(len(messages), 'message')}. It ended:")
        for message in messages[-_RECAP_MESSAGES:]:
            print_notice(f"  {message.role}: {shorten(message.text, _RECAP_WIDTH)}")
    print_notice(f"Chatting with {conversation.model}.")
    if sys.stdin.isatty():
        print_notice("/model switches, /help lists the commands, Ctrl-D leaves.")


def _print_how_to_continue(session_id: str, config_path: str | None) -> None:
    config_option = ["--config", config_path] if config_path else []
    command_line = shlex.join(["segue", "chat", *config_option, "--session", session_id])
    print_notice(f"Saved. To go on: {command_line}")


def _create_reader(client: Client) -> Callable[[], str]:
    """Return the function that reads the next message: a line editor on a terminal, or else `input`."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        return input
    # These import prompt_toolkit, which is slow and which a pipe does not need.
    from segue.cli.commands.chat.completion import ChatCompleter
    from segue.cli.terminal.line_editor import LineEditor

    history_path = platformdirs.user_data_path("segue") / "history"
    return LineEditor(history_path, ChatCompleter(client)).read_message


def _run_input_loop(conversation: Conversation, read_message: Callable[[], str]) -> bool:
    """Handle lines until the user leaves, and tell whether all of them succeeded. A failure does not end the chat."""
    all_succeeded = True
    while not conversation.has_ended:
        line = ""
        try:
            line = read_message().rstrip()
            _handle_line(conversation, line)
        except EOFError:
            break
        except KeyboardInterrupt:
            if not sys.stdin.isatty():
                raise
            print_notice("Cancelled. The up arrow brings your line back." if line else "Ctrl-D or /exit leaves.")
        except (Error, OSError) as error:
            # An error that names no file means that the terminal or the pipe itself has gone.
            if isinstance(error, OSError) and error.filename is None:
                raise
            print_error(describe_failure(error))
            all_succeeded = False
    return all_succeeded


def _handle_line(conversation: Conversation, line: str) -> None:
    """Run a line if it is a slash command, or else send it to the model."""
    if parsed := parse_slash_command(line):
        command, argument = parsed
        command.run(conversation, argument)
    elif line:
        conversation.send(line)
