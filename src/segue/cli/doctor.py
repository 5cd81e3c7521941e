"""`segue doctor`: tries each thing that the user has set up, and explains what fails."""

import argparse
import asyncio
import importlib.util
import os
import sys
import time
from collections.abc import Awaitable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from segue.calls.exchange import fetch
from segue.calls.execute import execute, new_context
from segue.cli import explain, terminal
from segue.cli.models import key_variable
from segue.cli.opening import open_client
from segue.client import Client
from segue.config.loading import default_path
from segue.config.settings import Instance
from segue.config.validation import as_route, instances_of, routes_after
from segue.core import bridge
from segue.core.errors import ConfigError, Error
from segue.core.messages import Message
from segue.core.requests import Options, Request
from segue.core.secret import redact
from segue.routing.targets import Target
from segue.transport.proxies import choose_proxy

_BOOKED: Options = {"purpose": "doctor", "user": "doctor", "project": "doctor", "key": "doctor"}
"""A budget refuses a call that lacks the field which it goes by."""
_PING = Request(
    [Message.of("user", "Say OK.")], options=_BOOKED | {"max_tokens": 16, "reasoning": "off"}, session="doctor"
)
_NO_MODEL = "*"
"""Stands for the model of a provider that lists none."""


class Finding(Struct):
    """The outcome of one check."""

    title: str
    details: dict[str, str] = {}
    problem: str = ""


def arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("--timeout", type=float, default=10, metavar="SECONDS", help="for each check (default: 10)")


def run(args: argparse.Namespace) -> int:
    """Run all checks at once, and print them in order."""
    with open_client(args) as client:
        source = args.config or os.environ.get("SEGUE_CONFIG") or (default_path().exists() and default_path())
        _print(Finding("config", {"file": str(source or f"none; it would be {default_path()}")}))
        findings = bridge.run(_examine(client, args.timeout))
    for finding in findings:
        _print(finding)
    failed = sum(bool(finding.problem) for finding in findings)
    print(f"\n{terminal.counted(failed, 'check')} failed." if failed else "\nAll checks passed.")
    return int(failed > 0)


def _print(finding: Finding) -> None:
    print(terminal.plain(f"{'FAIL' if finding.problem else 'ok':<5}{finding.title}"))
    for name, detail in (finding.details | ({"problem": finding.problem} if finding.problem else {})).items():
        line = " ".join(terminal.plain(redact(detail)).splitlines())
        line = f"     {name:<9}{line}"
        print(terminal.wrapped(line, 14) if sys.stdout.isatty() else line, flush=True)


async def _examine(client: Client, seconds: float) -> list[Finding]:
    findings: list[Finding] = []
    targets: dict[Target, bool] = {}
    for instance, chats in _instances(client):
        try:
            targets.setdefault(client.runtime.snapshot.router.routes.get_target(instance), chats)
        except ConfigError as problem:
            findings.append(Finding(instance.model, problem=str(problem)))
    if not (targets or findings):
        findings.append(_nothing_set_up())
    checks = [_target(client, target, chats, seconds) for target, chats in targets.items()]
    checks.append(_timed(Finding("store", {"address": _address(client.config.store)}), _store(client), seconds))
    if client.config.redis:
        checks.append(_timed(Finding("redis", {"address": _address(client.config.redis)}), _redis(client), seconds))
    return findings + await asyncio.gather(*checks)


def _instances(client: Client) -> Iterator[tuple[Instance, bool]]:
    """Each instance that the user has set up, and whether it is one to chat with."""
    config, providers, covered = client.config, client.runtime.snapshot.providers, set()

    def reached(name: str) -> Iterator[Instance]:
        route = as_route(config.routes.get(name, name), config)
        yield from instances_of(route)
        for other in routes_after(route):
            yield from reached(other)

    silent = [name for purpose, name in config.purposes.items() if purpose in ("embed", "image")]
    for name in (*silent, *config.routes, *config.purposes.values()):
        for instance in reached(name):
            covered.add(instance.model.partition("/")[0])
            yield instance, name not in silent
    for name in providers.names():
        provider = providers.get(name)
        wanted = name in config.providers or (provider.implicit and key_variable(provider))
        if wanted and name not in covered and not provider.embedded:
            model = provider.cheap_model or provider.default_model or next(iter(providers.models(name)))
            yield Instance(model=f"{name}/{model or _NO_MODEL}"), model is not None


def _nothing_set_up() -> Finding:
    finding = Finding("models", {"keys": "none is set; `segue models --providers` lists the variables"})
    if importlib.util.find_spec("xllamacpp"):
        finding.details["local"] = "the `local` extra is installed, so the command runs a model on this machine"
    else:
        finding.problem = "There is no model to use. Set a provider's key, or install the `local` extra."
    return finding


async def _target(client: Client, target: Target, chats: bool, seconds: float) -> Finding:
    provider, instance = target.provider, target.instance
    finding = Finding(f"{target.name} ({instance.name})" if instance.name else target.name)
    if provider.embedded and not chats:
        return Finding(finding.title, {"result": "runs on this machine, and is fetched on first use"})
    try:
        await client.runtime.preparer.make_ready(target)
    except ConfigError as problem:
        finding.problem = str(problem)
        return finding
    proxy, source = choose_proxy(target.endpoint.base_url, target.model.provider, provider, client.config.proxy)
    key = "the config" if instance.api_key or provider.api_key else key_variable(provider)
    key = "the cloud's sign-in" if target.endpoint.signs_in else key
    finding.details = {
        "address": _address(target.endpoint.base_url),
        "proxy": f"{proxy} (from {source})" if proxy else f"none ({source})",
        "key": f"from {key}, account {target.model.account}" if key else "none",
    }
    await _timed(finding, _call(client, target, chats), seconds)
    finding.problem = redact(finding.problem, target.endpoint.secrets)
    return finding


async def _call(client: Client, target: Target, chats: bool) -> str:
    if chats and target.model.facts.kind == "chat":
        await execute(_PING, replace(new_context(client.runtime, _PING), only_target=target, max_attempts=1))
        return "answered a tiny call"
    if target.format.models_url is None:
        raise ConfigError(f"There is no chat model to try. Name one in providers.{target.model.provider}.models.")
    await fetch(client.runtime.pools, target, target.format.models_url(target.endpoint.base_url))
    return "listed its models"


async def _store(client: Client) -> str:
    store, name = client.repository.store, f"doctor-{os.urandom(8).hex()}"
    await store.lease(name, name, 1)
    await store.release(name, name)
    return "took a write"


async def _redis(client: Client) -> str:
    assert client.runtime.coordinator
    if not await client.runtime.coordinator.is_reachable():
        raise Error("Redis does not answer. Check that it runs, and the address and password in `redis`.")
    return "answered"


async def _timed(finding: Finding, check: Awaitable[str], seconds: float) -> Finding:
    began = time.monotonic()
    try:
        async with asyncio.timeout(seconds):
            finding.details["result"] = f"{await check} in {(time.monotonic() - began) * 1000:,.0f} ms"
    except TimeoutError:
        finding.problem = f"No answer within {seconds:g} s. Check the address and the proxy, or raise --timeout."
    except Exception as problem:
        finding.problem = explain(problem).replace("; `segue doctor` tests them", "")
    return finding


def _address(url: str | None) -> str:
    """A URL without its query, which may hold a password."""
    return redact(url or "").partition("?")[0]
