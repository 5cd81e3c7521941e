"""The input line of the chat, with editing, history and completion."""

from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import Completer
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

# The history holds all that the user typed, so only its owner may read it.
_PRIVATE_FOLDER_MODE = 0o700
_PRIVATE_FILE_MODE = 0o600


class LineEditor:
    """Reads messages from a terminal. Enter sends, Alt-Enter adds a line, and pasted lines stay together."""

    def __init__(self, history_path: Path, completer: Completer) -> None:
        key_bindings = KeyBindings()
        # A terminal sends Alt-Enter as Escape and then Enter.
        key_bindings.add("escape", "enter")(_insert_newline)
        self._prompt: PromptSession[str] = PromptSession(
            [("bold ansicyan", "> ")],
            history=_open_history(history_path),
            completer=completer,
            complete_while_typing=False,
            key_bindings=key_bindings,
            prompt_continuation="  ",
        )

    def read_message(self) -> str:
        """Read one message.

        Raises:
            EOFError: The user pressed Ctrl-D.
            KeyboardInterrupt: The user pressed Ctrl-C.
        """
        print()
        return self._prompt.prompt()


def _insert_newline(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


def _open_history(path: Path) -> History:
    """Open the history file. If it cannot be written, keep the history in memory."""
    try:
        path.parent.mkdir(_PRIVATE_FOLDER_MODE, parents=True, exist_ok=True)
        path.touch(_PRIVATE_FILE_MODE)
        return FileHistory(path)
    except OSError:
        return InMemoryHistory()
