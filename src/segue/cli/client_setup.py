"""Loads the user's config, and opens the client that the subcommands use."""

import argparse
import contextlib
import logging
import os
from collections.abc import Iterator

from msgspec.structs import replace

from segue.cli.terminal.standard_streams import print_warning
from segue.client import Client
from segue.config import Config, load
from segue.core.secret import Secret
from segue.storage import default_database_url


class _WarningHandler(logging.Handler):
    """Shows the library's log records as warnings on stderr."""

    def emit(self, record: logging.LogRecord) -> None:
        print_warning(record.getMessage())


def find_named_config(args: argparse.Namespace) -> str | None:
    """Return the path that `--config` or `SEGUE_CONFIG` gives, or None if the user named no file."""
    return args.config or os.environ.get("SEGUE_CONFIG") or None


def load_config(path: str | None) -> Config:
    """Load the user's config. If it names no store, use SQLite in the user's data folder."""
    config = load(path)
    if config.store:
        return config
    return replace(config, store=Secret(default_database_url()))


@contextlib.contextmanager
def open_client(args: argparse.Namespace) -> Iterator[Client]:
    """Open a client with the user's config. While it is open, the library's warnings go to stderr."""
    logger = logging.getLogger("segue")
    handler = _WarningHandler(logging.WARNING)
    logger.addHandler(handler)
    try:
        with Client(load_config(args.config)) as client:
            yield client
    finally:
        logger.removeHandler(handler)
