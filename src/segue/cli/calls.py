"""What the commands that call a model share: their options, the default model, and a reply as JSON."""

import argparse
from typing import get_args

from segue import local
from segue.cli import terminal
from segue.client import Client
from segue.core import bridge
from segue.core.errors import ConfigError
from segue.core.json import Json
from segue.core.replies import Reply
from segue.core.requests import Level, Options, Request, validate_options
from segue.routing.plan import Plan

_CEILINGS: dict[str | None, Options] = {f"local/{local.FALLBACK}": {"max_tokens": 300}}
"""A tiny model may never end its answer by itself."""


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of a call to a command."""
    parser.add_argument("-m", "--model", help="provider/model, or a route from the config")
    parser.add_argument("-s", "--system", metavar="TEXT", help="the system prompt")
    parser.add_argument("--reasoning", choices=get_args(Level), help="how hard the model thinks")
    parser.add_argument("--max-tokens", type=int, metavar="N", help="the longest answer")
    parser.add_argument("--temperature", type=float, metavar="T", help="how freely the model samples")
    parser.add_argument("--user", metavar="NAME", help="whom the cost is booked to")
    parser.add_argument("--project", metavar="NAME", help="what the cost is booked to")


def options_of(args: argparse.Namespace) -> Options:
    """The options that the user gave."""
    names = ("model", "system", "reasoning", "max_tokens", "temperature", "user", "project")
    return validate_options({name: vars(args)[name] for name in names})


def with_ceiling(model: str | None, options: Options) -> Options:
    """`options` with an output limit, where the model needs one and the user set none."""
    return _CEILINGS.get(model, Options()) | options


def default_model(client: Client) -> str:
    """The model for a user who named none. Unless the config chose it, say which it is and why."""
    try:
        model = client.runtime.snapshot.router.default_model()
    except ConfigError:
        return _embedded(client)
    if "main" not in client.config.purposes:
        terminal.notice(f"Using {model}, as you have a key for {model.partition('/')[0]}. Choose another with -m.")
    return model


def _embedded(client: Client) -> str:
    terminal.notice("No model is named and no key is set, so a model runs on this machine.")
    name = local.DEFAULT
    try:
        local.serve(name, client.runtime.snapshot.providers.facts("local", name).window)
        terminal.notice(f"Using local/{name}.")
    except local.Unavailable as problem:
        name = local.FALLBACK
        terminal.notice(str(problem))
        terminal.warning(f"Using local/{name} instead. It is tiny, and often wrong.")
    except ConfigError as problem:
        raise ConfigError(f"{problem}\nOr set a provider's key: `segue models --providers` lists them.") from None
    return f"local/{name}"


def plan_for(client: Client, model: str) -> Plan:
    """The targets that a model's or a route's name stands for."""
    return bridge.run(client.runtime.snapshot.router.preview(Request([], options={"model": model})))


def as_json(reply: Reply) -> Json:
    """A reply for programs to read."""
    fields = ("text", "reasoning", "tool_calls", "model", "stop", "usage", "cost", "changes")
    return {name: getattr(reply, name) for name in fields}
