"""The client that every command uses."""

import argparse
import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path

import platformdirs
from msgspec.structs import replace

from segue.cli import terminal
from segue.client import Client
from segue.config import Config, load
from segue.core.secret import Secret
from segue.storage import default_database


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        terminal.warning(record.getMessage())


def data_folder() -> Path:
    """Where the command keeps chats and the line history."""
    return platformdirs.user_data_path("segue")


def command_config(path: str | None) -> Config:
    """The user's config. Unless that names a store, it is SQLite in the user's data folder."""
    config = load(path)
    return replace(config, store=config.store or Secret(default_database()))


@contextlib.contextmanager
def open_client(args: argparse.Namespace) -> Iterator[Client]:
    """A client with the user's config, whose warnings go to the terminal."""
    log, handler = logging.getLogger("segue"), _Warnings(logging.WARNING)
    log.addHandler(handler)
    try:
        with Client(command_config(args.config)) as client:
            yield client
    finally:
        log.removeHandler(handler)
