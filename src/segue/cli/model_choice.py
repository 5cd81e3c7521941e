"""Chooses a model for a user who named none, and finds the targets behind a model's name."""

import contextlib

from segue import local
from segue.cli.terminal.standard_streams import print_notice, print_warning
from segue.client import Client
from segue.core import bridge
from segue.core.errors import ConfigError
from segue.core.requests import Request
from segue.routing.plan import Plan


def choose_default_model(client: Client) -> str:
    """Choose the model for a user who named none. Unless the config made the choice, say which it is and why."""
    try:
        model = client.runtime.snapshot.router.default_model()
    except ConfigError:
        return _start_local_model(client)
    if "main" not in client.config.purposes:
        provider = model.partition("/")[0]
        print_notice(f"Using {model}, as you have a key for {provider}. Choose another with -m.")
    return model


def _start_local_model(client: Client) -> str:
    """Start the default local model and return its name. If it is not available, return the tiny model's name."""
    print_notice("No model is named and no key is set, so a model runs on this machine.")
    try:
        facts = client.runtime.snapshot.providers.facts("local", local.DEFAULT)
        local.serve(local.DEFAULT, facts.window)
    except local.Unavailable as error:
        print_notice(str(error))
        print_warning(f"Using local/{local.FALLBACK} instead. It is tiny, and often wrong.")
        return f"local/{local.FALLBACK}"
    except ConfigError as error:
        raise ConfigError(f"{error}\nOr set a provider's key: `segue models --providers` lists them.") from None
    print_notice(f"Using local/{local.DEFAULT}.")
    return f"local/{local.DEFAULT}"


def preview_plan(client: Client, model: str) -> Plan:
    """Find the targets that the name of a model or a route stands for.

    Raises:
        ConfigError: There is no such model or route.
    """
    request = Request([], options={"model": model})
    return bridge.run(client.runtime.snapshot.router.preview(request))


def preload_model(client: Client, model: str) -> None:
    """Load the facts of a model now, which downloads it if it is local. A wrong name is left for the call to report."""
    with contextlib.suppress(ConfigError):
        target = preview_plan(client, model).first
        bridge.run(client.runtime.preparer.load_facts(target))
