"""`segue models`: lists and searches the catalogue, with the user's config applied to it."""

import argparse
import asyncio
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from segue.calls.discovery import fetch_live_models
from segue.calls.runtime import Runtime
from segue.catalog.facts import Facts
from segue.cli.client_setup import open_client
from segue.cli.provider_setup import find_key_variable, is_set_up
from segue.cli.terminal.standard_streams import print_warning
from segue.cli.terminal.tables.models import FEATURE_LETTERS, ModelRow, print_model_table
from segue.cli.terminal.tables.providers import KeyStatus, ProviderRow, print_provider_table
from segue.client import Client
from segue.config.providers import Providers
from segue.config.settings import Provider
from segue.core import bridge
from segue.core.errors import Error, InputError
from segue.core.json import dumps

_Row = TypeVar("_Row", ModelRow, ProviderRow)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", nargs="*", metavar="QUERY", help="words of a name, a feature or a purpose")
    parser.add_argument("-p", "--provider", metavar="NAME", help="only this provider's models")
    parser.add_argument("--providers", action="store_true", help="list the providers and their keys instead")
    parser.add_argument("--live", action="store_true", help="also ask the providers that are set up what they serve")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    """List the models, or the providers, that match every word of the query."""
    if args.providers:
        with open_client(args) as client:
            provider_rows = _list_providers(client.runtime.snapshot.providers, args.provider)
        _print_matches(provider_rows, args, print_provider_table)
    else:
        with open_client(args) as client:
            model_rows = _list_models(client, args.provider, live=args.live)
        _print_matches(model_rows, args, print_model_table)


def _print_matches(rows: list[_Row], args: argparse.Namespace, print_table: Callable[[list[_Row]], None]) -> None:
    """Print the rows that match the query. In JSON, no match is an empty list and not a failure."""
    words = " ".join(args.query).lower().split()
    matches = [row for row in rows if all(word in row.search_text.lower() for word in words)]
    if args.json:
        print(dumps(matches).decode())
    elif matches:
        print_table(matches)
    else:
        raise InputError("Nothing in the catalogue matches. A model that is not listed still works, as provider/NAME.")


def _list_models(client: Client, provider_name: str | None, *, live: bool) -> list[ModelRow]:
    """List the models of the catalogue. With `live`, those that providers say they serve come last, and are marked."""
    rows = [_build_model_row(name, facts) for name, facts in client.models(provider_name).items()]
    if not live:
        return rows
    served = bridge.run(_fetch_served_models(client.runtime, provider_name))
    rows = [replace(row, live=False) for row in rows if row.name not in served]
    rows += [replace(_build_model_row(name, served[name]), live=True) for name in sorted(served)]
    return rows


def _build_model_row(name: str, facts: Facts) -> ModelRow:
    features = []
    if facts.kind == "chat":
        features = [feature for feature in FEATURE_LETTERS if getattr(facts, feature) not in (False, "none")]
    return ModelRow(
        name=name,
        kind=facts.kind,
        window=facts.window,
        max_output=facts.max_output,
        price=facts.price,
        features=features,
        purposes=facts.purposes,
    )


async def _fetch_served_models(runtime: Runtime, provider_name: str | None) -> dict[str, Facts]:
    """Ask one provider, or all that are set up, which models they serve now.

    If the user named the provider, its failure fails the command. Otherwise a failure is only a warning.
    """
    snapshot = runtime.snapshot
    served: dict[str, Facts] = {}

    async def ask_provider(name: str) -> None:
        provider = snapshot.providers.get(name)
        is_wanted = name == provider_name or is_set_up(name, provider, snapshot.config)
        if provider.embedded or not is_wanted:
            return
        try:
            listing = await fetch_live_models(runtime.pools, snapshot, name)
            for model_id, reported_facts in listing.items():
                served[f"{name}/{model_id}"] = snapshot.providers.facts(name, model_id, reported_facts)
        except Error as error:
            if provider_name:
                raise
            print_warning(f"{name}: {error}")

    names = [provider_name] if provider_name else snapshot.providers.names()
    await asyncio.gather(*map(ask_provider, names))
    return served


def _list_providers(providers: Providers, provider_name: str | None) -> list[ProviderRow]:
    names = [provider_name] if provider_name else providers.names()
    return [_build_provider_row(providers, name) for name in names]


def _build_provider_row(providers: Providers, name: str) -> ProviderRow:
    provider = providers.get(name)
    key_variable = find_key_variable(provider)
    if key_variable is None and provider.key_env:
        key_variable = provider.key_env[0]
    return ProviderRow(
        name=name,
        title=provider.title,
        models=len(providers.models(name)),
        default_model=provider.default_model,
        key_variable=key_variable,
        key=_find_key_status(provider),
    )


def _find_key_status(provider: Provider) -> KeyStatus:
    if provider.api_key:
        # A `${NAME}` stays in a setting if that variable is not set.
        return "not set" if "${" in provider.api_key else "in config"
    if find_key_variable(provider):
        return "set"
    if provider.key_env and not provider.key_optional:
        return "not set"
    return "not needed"
