"""`segue serve`: runs the gateway."""

import argparse
import functools
import logging
from pathlib import Path

from segue.cli.client_setup import find_named_config, load_config
from segue.config.loading import get_default_path
from segue.core.errors import InputError
from segue.gateway.server import serve
from segue.telemetry.logs import JsonFormatter

_TEXT_LOG_FORMAT = "%(asctime)s %(levelname)s %(message)s"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="any other than loopback needs keys (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=4000, help="0 takes a free one (default: 4000)")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes (default: 1)")
    parser.add_argument("--log-calls", action="store_true", help="log a line for each attempt")
    parser.add_argument("--log-json", action="store_true", help="log JSON lines")


def run(args: argparse.Namespace) -> None:
    """Serve until a signal says to stop."""
    if args.workers < 1:
        raise InputError("--workers must be at least 1.")
    config_path = Path(find_named_config(args) or get_default_path()).expanduser()
    # Each worker process calls these two. They are partials because a closure cannot be sent to another process.
    read_config = functools.partial(load_config, args.config)
    set_up_logging = functools.partial(_set_up_logging, log_calls=args.log_calls, as_json=args.log_json)
    set_up_logging()
    serve(read_config, config_path, args.host, args.port, args.workers, set_up_logging)


def _set_up_logging(*, log_calls: bool, as_json: bool) -> None:
    """Send this process's log to stderr."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if as_json else logging.Formatter(_TEXT_LOG_FORMAT))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("segue").setLevel(logging.INFO if log_calls else logging.WARNING)
    logging.getLogger("segue.gateway").setLevel(logging.INFO)
