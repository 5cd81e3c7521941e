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
from segue.config import load
from segue.core.secret import Secret
from segue.memory.memories import default_database


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        terminal.warning(record.getMessage())


def data_folder() -> Path:
    """Where the command keeps chats and the line history."""
    return platformdirs.user_data_path("segue")


@contextlib.contextmanager
def open_client(args: argparse.Namespace) -> Iterator[Client]:
    """A client with the user's config. Unless that names a store, it is SQLite in the user's data folder."""
    log, handler = logging.getLogger("segue"), _Warnings(logging.WARNING)
    log.addHandler(handler)
    try:
        config = load(args.config)
        with Client(replace(config, store=config.store or Secret(default_database()))) as client:
            yield client
    finally:
        log.removeHandler(handler)
