"""The commands inside `segue chat`. Each one's docstring is its line in `/help`."""

import os
import re
import shutil
from collections.abc import Callable

from segue.cli import terminal
from segue.cli.conversation import Conversation
from segue.cli.terminal import counted, notice
from segue.core.errors import InputError, suggest
from segue.core.messages import attach

_SHADES = {"system": "▓", "tools": "▚", "summary": "▒", "recalled": "▞", "messages": "█", "free": "·"}
_KEYS = "Enter sends, Alt-Enter adds a line, Tab completes, Ctrl-C cancels a turn, Ctrl-D leaves."


def _model(chat: Conversation, name: str) -> None:
    """Go on with another model or route."""
    if name:
        chat.switch(name)
    else:
        notice(f"The model is {chat.model}. To switch, type /model and a part of a name, then Tab.")


def _context(chat: Conversation, _: str) -> None:
    """Draw how the model's window is filled."""
    context = chat.session.context()
    used, parts = sum(context.parts.values()), {name: size for name, size in context.parts.items() if size}
    total = max(context.window or used, used, 1)
    share = (
        f"of {context.window:,} tokens ({used / context.window:.0%})" if context.window else "tokens, window unknown"
    )
    print(terminal.plain(f"{context.model}: {used:,} {share}"))
    width = min(shutil.get_terminal_size().columns - 2, 60)
    bar = "".join(_SHADES[name] * max(round(size / total * width), 1) for name, size in parts.items())
    print(f"[{bar[:width].ljust(width, _SHADES['free'])}]")
    for name, size in (parts | ({"free": total - used} if context.window else {})).items():
        print(f" {_SHADES[name]} {name:<9}{size:>10,}")
    print(f"{counted(context.messages, 'message')} saved, {context.left_out:,} out of view.")


def _compact(chat: Conversation, _: str) -> None:
    """Summarise the older turns now. They stay saved."""
    notice("Summarising…")
    changes = chat.session.compact()
    notice("\n".join(f"Note: {change}" for change in changes) or "There is nothing to compact yet.")


def _fork(chat: Conversation, id: str) -> None:
    """Go on in a copy of this chat."""
    before, chat.session = chat.session.id, chat.session.fork(id or None)
    notice(f"Now in {chat.session.id}, a copy of {before}.")


def _clear(chat: Conversation, _: str) -> None:
    """Delete this chat's messages."""
    chat.session.clear()
    chat.attached = []
    notice("Cleared. The model and the system prompt stay.")


def _attach(chat: Conversation, path: str) -> None:
    """Send a file with the next message."""
    if not path:
        raise InputError("Name a file, as in /attach report.pdf.")
    if not os.path.exists(path):  # A terminal quotes or escapes the path of a file that is dropped on it.
        path = re.sub(r"\\(?=\W)", "", path.strip("'\""))
    chat.attached.append(part := attach(os.path.expanduser(path)))
    notice(f"{part.name} ({part.media_type}) goes with your next message.")


def _system(chat: Conversation, text: str) -> None:
    """Show or set the system prompt; `off` removes it."""
    if text:
        chat.set_system("" if text == "off" else text)
    notice(f"System prompt: {chat.system}" if chat.system else "There is no system prompt.")


def _reasoning(chat: Conversation, choice: str) -> None:
    """Show or hide the model's reasoning."""
    if choice not in ("", "show", "hide"):
        raise InputError("Use /reasoning show or /reasoning hide. --reasoning sets how hard the model thinks.")
    chat.shows_reasoning = choice == "show" if choice else not chat.shows_reasoning
    notice(f"Reasoning is {'shown' if chat.shows_reasoning else 'hidden'}.")


def _help(chat: Conversation, _: str) -> None:
    """List these commands."""
    for name, (argument, command) in COMMANDS.items():
        print(f"{f'{name} {argument}':<24}{command.__doc__}")
    notice(_KEYS)


def _exit(chat: Conversation, _: str) -> None:
    """Leave. The chat is saved."""
    chat.over = True


COMMANDS: dict[str, tuple[str, Callable[[Conversation, str], None]]] = {
    "/model": ("[NAME]", _model),
    "/context": ("", _context),
    "/compact": ("", _compact),
    "/fork": ("[ID]", _fork),
    "/clear": ("", _clear),
    "/attach": ("FILE", _attach),
    "/system": ("[TEXT]", _system),
    "/reasoning": ("[show|hide]", _reasoning),
    "/help": ("", _help),
    "/exit": ("", _exit),
}


def obey(chat: Conversation, line: str) -> bool:
    """Run a line if it is a command, and say whether it was. A path, such as /etc/hosts, is not."""
    if not (found := re.fullmatch(r"(/\w+)(\s.*)?", line, re.S)):
        return False
    if found[1] not in COMMANDS:
        raise InputError(
            f"There is no command {found[1]}.{suggest(found[1], COMMANDS)} A leading space sends it as text."
        )
    COMMANDS[found[1]][1](chat, (found[2] or "").strip())
    return True
