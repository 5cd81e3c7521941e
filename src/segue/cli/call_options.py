"""The options that `ask`, `chat` and `batch` share, such as `--model` and `--temperature`."""

import argparse
from typing import get_args

from segue import local
from segue.core.options import Level, Options, validate_options

_OPTION_NAMES = ("model", "system", "reasoning", "max_tokens", "temperature", "user", "project")
"""The order must not change, because it is part of the digests in the output file of a batch."""

_TINY_MODEL = f"local/{local.FALLBACK}"
_TINY_MODEL_MAX_TOKENS = 300


def add_call_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of a call to a subcommand's parser."""
    parser.add_argument("-m", "--model", help="provider/model, or a route from the config")
    parser.add_argument("-s", "--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("--reasoning", choices=get_args(Level), help="how hard the model thinks")
    parser.add_argument("--max-tokens", type=int, metavar="N", help="the longest answer")
    parser.add_argument("--temperature", type=float, metavar="T", help="how freely the model samples")
    parser.add_argument("--user", metavar="NAME", help="whom the cost is charged to")
    parser.add_argument("--project", metavar="NAME", help="what the cost is charged to")


def read_call_options(args: argparse.Namespace) -> Options:
    """Check and return the options that the user gave."""
    return validate_options({name: getattr(args, name) for name in _OPTION_NAMES})


def add_output_limit(model: str | None, options: Options) -> Options:
    """Add `max_tokens` for the tiny local model, which may never end its answer. The user's own limit wins."""
    if model == _TINY_MODEL:
        return Options(max_tokens=_TINY_MODEL_MAX_TOKENS) | options
    return options
