"""The chat's input line: editing, history and completion."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings

from segue.cli.opening import data_folder
from segue.cli.slash import COMMANDS
from segue.client import Client


class _Completer(Completer):
    def __init__(self, client: Client) -> None:
        self._client = client

    @functools.cached_property
    def _models(self) -> list[str]:
        listed = [name for name, facts in self._client.models().items() if facts.kind == "chat"]
        return [*self._client.config.routes, *listed]

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        command, space, typed = document.text_before_cursor.partition(" ")
        if command.startswith("/") and not space:
            for name, (_, run) in COMMANDS.items():
                if name.startswith(command):
                    yield Completion(name, -len(command), display_meta=run.__doc__)
        elif command == "/model":
            found = [name for name in self._models if typed.lower() in name.lower()]
            for name in sorted(found, key=lambda name: not name.startswith(typed)):
                yield Completion(name, -len(typed))
        elif command == "/attach":
            yield from PathCompleter(expanduser=True).get_completions(Document(typed), event)


def _history() -> History:
    with contextlib.suppress(OSError):
        data_folder().mkdir(0o700, parents=True, exist_ok=True)
        (path := data_folder() / "history").touch(0o600)
        return FileHistory(path)
    return InMemoryHistory()


def line_editor(client: Client) -> Callable[[], str]:
    """A function that reads one message. Pasted lines stay together."""
    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    editor: PromptSession[str] = PromptSession(
        [("bold ansicyan", "> ")],
        history=_history(),
        completer=_Completer(client),
        complete_while_typing=False,
        key_bindings=keys,
        prompt_continuation="  ",
    )

    def read() -> str:
        print()
        return editor.prompt()

    return read
