"""The commands that the user types inside the chat, such as `/model`."""

import os
import re
from collections.abc import Callable

from msgspec import Struct

from segue.cli.commands.chat.conversation import Conversation
from segue.cli.terminal.context_chart import print_context_chart
from segue.cli.terminal.standard_streams import print_notice
from segue.core.errors import InputError, suggest
from segue.core.messages import attach

_COMMAND_LINE = re.compile(r"(?P<name>/\w+)(?P<argument>\s.*)?", re.DOTALL)
_ESCAPING_BACKSLASH = re.compile(r"\\(?=\W)")


class SlashCommand(Struct, frozen=True):
    """One command of the chat."""

    run: Callable[[Conversation, str], None]
    """Takes the conversation, and the text after the command's name, which may be empty."""
    summary: str
    """What `/help` and the completion menu say about it."""
    argument_hint: str = ""


def parse_slash_command(line: str) -> tuple[SlashCommand, str] | None:
    """Return the command in a line, with its argument. Return None for a message, or a path such as `/etc/hosts`.

    Raises:
        InputError: The line looks like a command, but there is none of that name.
    """
    match = _COMMAND_LINE.fullmatch(line)
    if match is None:
        return None
    name = match["name"]
    if name not in SLASH_COMMANDS:
        suggestion = suggest(name, SLASH_COMMANDS)
        raise InputError(f"There is no command {name}.{suggestion} A leading space sends it as text.")
    argument = match["argument"] or ""
    return SLASH_COMMANDS[name], argument.strip()


def _switch_model(conversation: Conversation, model: str) -> None:
    if model:
        conversation.switch_model(model)
    else:
        print_notice(f"The model is {conversation.model}. To switch, type /model and a part of a name, then Tab.")


def _show_context(conversation: Conversation, _argument: str) -> None:
    print_context_chart(conversation.session.context())


def _compact_history(conversation: Conversation, _argument: str) -> None:
    print_notice("Summarising…")
    changes = conversation.session.compact()
    if not changes:
        print_notice("There is nothing to compact yet.")
    for change in changes:
        print_notice(f"Note: {change}")


def _fork_session(conversation: Conversation, new_id: str) -> None:
    original = conversation.session
    conversation.session = original.fork(new_id or None)
    print_notice(f"Now in {conversation.session.id}, a copy of {original.id}.")


def _clear_history(conversation: Conversation, _argument: str) -> None:
    conversation.session.clear()
    conversation.attachments = []
    print_notice("Cleared. The model and the system prompt stay.")


def _attach_file(conversation: Conversation, path: str) -> None:
    if not path:
        raise InputError("Name a file, as in /attach report.pdf.")
    if not os.path.exists(path):
        # A terminal quotes or escapes the path of a file that is dropped on it.
        path = _ESCAPING_BACKSLASH.sub("", path.strip("'\""))
    attachment = attach(os.path.expanduser(path))
    conversation.attachments.append(attachment)
    print_notice(f"{attachment.name} ({attachment.media_type}) goes with your next message.")


def _show_or_set_system_prompt(conversation: Conversation, text: str) -> None:
    if text == "off":
        conversation.set_system_prompt("")
    elif text:
        conversation.set_system_prompt(text)
    print_notice(f"System prompt: {conversation.system}" if conversation.system else "There is no system prompt.")


def _toggle_reasoning(conversation: Conversation, choice: str) -> None:
    if not choice:
        conversation.show_reasoning = not conversation.show_reasoning
    elif choice in ("show", "hide"):
        conversation.show_reasoning = choice == "show"
    else:
        raise InputError("Use /reasoning show or /reasoning hide. --reasoning sets how hard the model thinks.")
    print_notice("Reasoning is shown." if conversation.show_reasoning else "Reasoning is hidden.")


def _show_help(_conversation: Conversation, _argument: str) -> None:
    for name, command in SLASH_COMMANDS.items():
        usage = f"{name} {command.argument_hint}"
        print(f"{usage:<24}{command.summary}")
    print_notice("Enter sends, Alt-Enter adds a line, Tab completes, Ctrl-C cancels a turn, Ctrl-D leaves.")


def _exit_chat(conversation: Conversation, _argument: str) -> None:
    conversation.has_ended = True


SLASH_COMMANDS: dict[str, SlashCommand] = {
    "/model": SlashCommand(_switch_model, "Go on with another model or route.", "[NAME]"),
    "/context": SlashCommand(_show_context, "Draw how the model's window is filled."),
    "/compact": SlashCommand(_compact_history, "Summarise the older turns now. They stay saved."),
    "/fork": SlashCommand(_fork_session, "Go on in a copy of this chat.", "[ID]"),
    "/clear": SlashCommand(_clear_history, "Delete this chat's messages."),
    "/attach": SlashCommand(_attach_file, "Send a file with the next message.", "FILE"),
    "/system": SlashCommand(_show_or_set_system_prompt, "Show or set the system prompt; `off` removes it.", "[TEXT]"),
    "/reasoning": SlashCommand(_toggle_reasoning, "Show or hide the model's reasoning.", "[show|hide]"),
    "/help": SlashCommand(_show_help, "List these commands."),
    "/exit": SlashCommand(_exit_chat, "Leave. The chat is saved."),
}
