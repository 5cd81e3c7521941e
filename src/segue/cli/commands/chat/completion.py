"""What the Tab key completes in the chat."""

import functools
from collections.abc import Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from segue.cli.commands.chat.slash_commands import SLASH_COMMANDS
from segue.client import Client


class ChatCompleter(Completer):
    """Completes the names of slash commands, the model after `/model`, and the path after `/attach`."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        command, space, argument = document.text_before_cursor.partition(" ")
        if command.startswith("/") and not space:
            yield from _complete_command(command)
        elif command == "/model":
            yield from self._complete_model(argument)
        elif command == "/attach":
            yield from PathCompleter(expanduser=True).get_completions(Document(argument), event)

    def _complete_model(self, typed: str) -> Iterator[Completion]:
        """Offer each name that contains the typed text. Those that start with it come first."""
        matches = [name for name in self._model_names if typed.lower() in name.lower()]
        matches.sort(key=lambda name: not name.startswith(typed))
        for name in matches:
            yield Completion(name, start_position=-len(typed))

    @functools.cached_property
    def _model_names(self) -> list[str]:
        """The routes and the chat models. Listing them reads the whole catalogue, so that waits for the first Tab."""
        chat_models = [name for name, facts in self._client.models().items() if facts.kind == "chat"]
        return [*self._client.config.routes, *chat_models]


def _complete_command(typed: str) -> Iterator[Completion]:
    for name, command in SLASH_COMMANDS.items():
        if name.startswith(typed):
            yield Completion(name, start_position=-len(typed), display_meta=command.summary)
