"""`segue serve`: the gateway."""

import argparse
import functools
import logging
import os
from pathlib import Path

from segue.cli.opening import command_config
from segue.config.loading import default_path
from segue.core.errors import InputError
from segue.gateway.server import serve
from segue.telemetry.logs import JsonFormatter


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("--host", default="127.0.0.1", help="any other than loopback needs keys (default: 127.0.0.1)")
    parser.add_argument("--port", type=int, default=4000, help="0 takes a free one (default: 4000)")
    parser.add_argument("--workers", type=int, default=1, metavar="N", help="processes (default: 1)")
    parser.add_argument("--log-calls", action="store_true", help="log a line for each attempt")
    parser.add_argument("--log-json", action="store_true", help="log JSON lines")


def run(args: argparse.Namespace) -> None:
    """Serve until a signal says to stop."""
    if args.workers < 1:
        raise InputError("--workers must be at least 1.")
    path = Path(args.config or os.environ.get("SEGUE_CONFIG") or default_path()).expanduser()
    prepare = functools.partial(_log, args.log_calls, args.log_json)
    prepare()
    serve(functools.partial(command_config, args.config), path, args.host, args.port, args.workers, prepare)


def _log(calls: bool, json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("segue").setLevel(logging.INFO if calls else logging.WARNING)
    logging.getLogger("segue.gateway").setLevel(logging.INFO)
