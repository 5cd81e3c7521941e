"""`segue models`: the catalogue, with the user's config laid over it."""

import argparse
import asyncio
import os
import shutil
import sys

from segue.calls.discovery import fetch_live_models
from segue.catalog.facts import Facts
from segue.cli import terminal
from segue.cli.opening import open_client
from segue.client import Client
from segue.config.settings import Provider
from segue.core import bridge
from segue.core.errors import Error, InputError
from segue.core.json import Json, dumps

_FEATURES = {"T": "tools", "R": "reasoning", "V": "vision", "P": "pdf", "A": "audio", "S": "structured"}


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("query", nargs="*", metavar="QUERY", help="words of a name, a feature or a purpose")
    parser.add_argument("-p", "--provider", metavar="NAME", help="only this provider's models")
    parser.add_argument("--providers", action="store_true", help="list the providers and their keys instead")
    parser.add_argument("--live", action="store_true", help="also ask the providers that are set up what they serve")
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(args: argparse.Namespace) -> None:
    """List the models, or the providers, that match every word."""
    words = " ".join(args.query).lower().split()
    with open_client(args) as client:
        if args.providers:
            names = [args.provider] if args.provider else client.runtime.snapshot.providers.names()
            rows = [_provider(client, name) for name in names]
        else:
            rows = [_model(name, facts) for name, facts in client.models(args.provider).items()]
            if args.live:
                live = bridge.run(_live(client, args.provider))
                rows = [row | {"live": False} for row in rows if row["name"] not in live]
                rows += [_model(name, facts) | {"live": True} for name, facts in live.items()]
    rows = [row for row in rows if all(word in _searched(row) for word in words)]
    if args.json:
        print(dumps(rows).decode())
    elif not rows:
        raise InputError("Nothing in the catalogue matches. A model that is not listed still works, as provider/NAME.")
    elif args.providers:
        _print_providers(rows)
    else:
        _print_models(rows)


async def _live(client: Client, only: str | None) -> dict[str, Facts]:
    """What is served now: by one provider, or by all that are set up."""
    providers, models = client.runtime.snapshot.providers, dict[str, Facts]()

    async def ask(name: str) -> None:
        provider = providers.get(name)
        chosen = only or name in client.config.providers or (provider.implicit and key_variable(provider))
        if provider.embedded or not chosen:
            return
        try:
            for id, found in (await fetch_live_models(client.runtime.pools, client.runtime.snapshot, name)).items():
                models[f"{name}/{id}"] = providers.facts(name, id, found)
        except Error as problem:
            if only:
                raise
            terminal.warning(f"{name}: {problem}")

    await asyncio.gather(*map(ask, [only] if only else providers.names()))
    return dict(sorted(models.items()))


def key_variable(provider: Provider) -> str | None:
    """The variable in the environment that holds a provider's key."""
    return next((name for name in provider.key_env if os.environ.get(name)), None)


def _searched(row: Json) -> str:
    return " ".join([row["name"], row.get("title", ""), *row.get("features", ()), *_remarks(row)]).lower()


def _remarks(row: Json) -> list[str]:
    return [*row.get("purposes", ()), *(["(live)"] if row.get("live") else [])]


def _model(name: str, facts: Facts) -> Json:
    has = [feature for feature in _FEATURES.values() if getattr(facts, feature) not in (False, "none")]
    return {
        "name": name,
        "kind": facts.kind,
        "window": facts.window,
        "max_output": facts.max_output,
        "price": facts.price,
        "features": has if facts.kind == "chat" else [],
        "purposes": facts.purposes,
    }


def _provider(client: Client, name: str) -> Json:
    provider = client.runtime.snapshot.providers.get(name)
    if provider.api_key:
        key = "not set" if "${" in provider.api_key else "in config"
    elif key_variable(provider):
        key = "set"
    else:
        key = "not set" if provider.key_env and not provider.key_optional else "not needed"
    return {
        "name": name,
        "title": provider.title,
        "models": len(client.runtime.snapshot.providers.models(name)),
        "default_model": provider.default_model,
        "key_variable": key_variable(provider) or next(iter(provider.key_env), None),
        "key": key,
    }


def _print_providers(rows: list[Json]) -> None:
    table = [("PROVIDER", "MODELS", "KEY VARIABLE", "KEY")]
    table += [(row["name"], row["models"], row["key_variable"] or "-", row["key"]) for row in rows]
    names, variables = (max(len(line[column]) for line in table) for column in (0, 2))
    for name, models, variable, key in table:
        print(terminal.plain(f"{name:<{names}}  {models:>6}  {variable:<{variables}}  {key}"))


def _print_models(rows: list[Json]) -> None:
    table = [("MODEL", _figures("WINDOW", "OUTPUT", "$IN", "$OUT", "CAN"), "SUITS")]
    for row in rows:
        prices = [f"{rate:.3g}" for rate in (row["price"].input, row["price"].output)] if row["price"] else ["?", "?"]
        letters = "".join(letter if name in row["features"] else "-" for letter, name in _FEATURES.items())
        figures = _figures(_tokens(row["window"]), _tokens(row["max_output"]), *prices, letters)
        table.append((terminal.plain(row["name"]), figures, terminal.plain(" ".join(_remarks(row)))))
    width, fold = max(len(name) for name, _, _ in table), sys.stdout.isatty()
    if fold:  # A pipe gets one line for each model, for grep.
        width = min(width, max(shutil.get_terminal_size().columns - 50, 10))
    for name, figures, purposes in table:
        if len(name) > width:
            print(name)
            name = ""
        line = f"{name:<{width}} {figures} {purposes}".rstrip()
        print(terminal.wrapped(line, width + len(figures) + 2) if fold else line)
    sys.stdout.flush()
    legend = ", ".join(f"{letter} {name}" for letter, name in _FEATURES.items())
    terminal.notice(f"{legend}.\nPrices are US dollars for a million tokens; ? is unknown.")


def _figures(*cells: str) -> str:
    return "{:>6} {:>6} {:>6} {:>5} {:<6}".format(*cells)


def _tokens(number: int | None) -> str:
    if number is None:
        return "?"
    return f"{number / 1e6:.3g}M" if number >= 1e6 else f"{number // 1000}k" if number >= 1000 else str(number)
