"""The doctor's checks: one for each target, one for the store, and one for Redis."""

import asyncio
import importlib.util
import os
import time
from collections.abc import Awaitable

from msgspec import Struct
from msgspec.structs import replace

from segue.calls.exchange import fetch
from segue.calls.execute import execute, new_context
from segue.calls.runtime import Runtime
from segue.cli.commands.doctor.instances import find_instances
from segue.cli.failures import describe_failure
from segue.cli.provider_setup import find_key_variable
from segue.core.errors import ConfigError, Error, NetworkError
from segue.core.messages import Message
from segue.core.options import Options
from segue.core.requests import Request
from segue.core.secret import redact
from segue.routing.coordinator import RedisCoordinator
from segue.routing.plan import Plan
from segue.routing.targets import Target
from segue.transport.proxies import choose_proxy

_ATTRIBUTION: Options = {"purpose": "doctor", "user": "doctor", "project": "doctor", "key": "doctor"}
"""A budget refuses a call that lacks the field which it counts by, so the test call has all of them."""
_TEST_REQUEST = Request(
    [Message.of("user", "Say OK.")], options=_ATTRIBUTION | {"max_tokens": 16, "reasoning": "off"}, session="doctor"
)

_NETWORK_ADVICE = "Check the address, the network and the proxy."
"""It stands in for a network error's own advice, which is to run the doctor."""

_LEASE_SECONDS = 1
_LEASE_NAME_BYTES = 8
_MILLISECONDS_PER_SECOND = 1000


class CheckResult(Struct):
    """The outcome of one check."""

    title: str
    details: dict[str, str] = {}
    """What to show about the thing that was checked, by label."""
    problem: str = ""
    """Why the check failed. It is empty if the check passed."""


async def run_checks(runtime: Runtime, timeout: float) -> list[CheckResult]:
    """Run all checks at once, and give each `timeout` seconds. Mistakes in the config come first in the list."""
    config = runtime.snapshot.config
    config_results: list[CheckResult] = []
    is_for_chat_by_target: dict[Target, bool] = {}
    for item in find_instances(config, runtime.snapshot.providers):
        try:
            target = runtime.snapshot.router.routes.get_target(item.instance)
        except ConfigError as error:
            config_results.append(CheckResult(item.instance.model, problem=str(error)))
        else:
            # Several routes may lead to one target. It is checked once, in the way of the first.
            is_for_chat_by_target.setdefault(target, item.is_for_chat)
    if not is_for_chat_by_target and not config_results:
        config_results.append(_check_local_extra())

    checks = [
        _check_target(runtime, target, is_for_chat, timeout) for target, is_for_chat in is_for_chat_by_target.items()
    ]
    store_details = {"address": _hide_credentials(config.store)}
    checks.append(_run_probe("store", store_details, _probe_store(runtime), timeout))
    if runtime.coordinator:
        redis_details = {"address": _hide_credentials(config.redis)}
        checks.append(_run_probe("redis", redis_details, _probe_redis(runtime.coordinator), timeout))
    return config_results + await asyncio.gather(*checks)


def _check_local_extra() -> CheckResult:
    """Check that a user who has set up no provider can at least run a local model."""
    result = CheckResult("models", {"keys": "none is set; `segue models --providers` lists the variables"})
    if importlib.util.find_spec("xllamacpp"):
        result.details["local"] = "the `local` extra is installed, so the command runs a model on this machine"
    else:
        result.problem = "There is no model to use. Set a provider's key, or install the `local` extra."
    return result


async def _check_target(runtime: Runtime, target: Target, is_for_chat: bool, timeout: float) -> CheckResult:
    """Say how a target is reached, and try it once. The timeout leaves out a local model's download and start."""
    title = f"{target.name} ({target.instance.name})" if target.instance.name else target.name
    if target.provider.embedded and not is_for_chat:
        return CheckResult(title, {"result": "runs on this machine, and is fetched on first use"})
    try:
        await runtime.preparer.make_ready(target)
    except ConfigError as error:
        return CheckResult(title, problem=str(error))
    details = {
        "address": _hide_credentials(target.endpoint.base_url),
        "proxy": _describe_proxy(runtime, target),
        "key": _describe_key(target),
    }
    result = await _run_probe(title, details, _probe_target(runtime, target, is_for_chat), timeout)
    result.problem = redact(result.problem, target.endpoint.secrets)
    return result


def _describe_proxy(runtime: Runtime, target: Target) -> str:
    """Say which proxy a target uses, and which setting decided that."""
    default_proxy = runtime.snapshot.config.proxy
    proxy, source = choose_proxy(target.endpoint.base_url, target.model.provider, target.provider, default_proxy)
    return f"{proxy} (from {source})" if proxy else f"none ({source})"


def _describe_key(target: Target) -> str:
    """Say where a target's key comes from, without showing the key."""
    source: str | None
    if target.endpoint.signs_in:
        source = "the cloud's sign-in"
    elif target.instance.api_key or target.provider.api_key:
        source = "the config"
    else:
        source = find_key_variable(target.provider)
    return f"from {source}, account {target.model.account}" if source else "none"


def _hide_credentials(url: str | None) -> str:
    """Remove the secrets from a URL, and also its query, which may hold a password."""
    return redact(url or "").partition("?")[0]


async def _run_probe(title: str, details: dict[str, str], probe: Awaitable[str], timeout: float) -> CheckResult:
    """Wait for a probe and time it. A probe returns a few words on what worked, or raises an exception."""
    started = time.monotonic()
    try:
        async with asyncio.timeout(timeout):
            outcome = await probe
    except TimeoutError:
        problem = f"No answer within {timeout:g} s. Check the address and the proxy, or raise --timeout."
        return CheckResult(title, details, problem)
    except Exception as error:
        problem = describe_failure(error).replace(NetworkError.advice, _NETWORK_ADVICE)
        return CheckResult(title, details, problem)
    milliseconds = (time.monotonic() - started) * _MILLISECONDS_PER_SECOND
    return CheckResult(title, details | {"result": f"{outcome} in {milliseconds:,.0f} ms"})


async def _probe_target(runtime: Runtime, target: Target, is_for_chat: bool) -> str:
    """Make one tiny call, without retries. If the model is not for chat, ask for the provider's models instead."""
    if is_for_chat and target.model.facts.kind == "chat":
        context = replace(new_context(runtime, _TEST_REQUEST), plan=Plan(target.name, {target: {}}), max_attempts=1)
        await execute(_TEST_REQUEST, context)
        return "answered a tiny call"
    if target.format.models_url is None:
        raise ConfigError(f"There is no chat model to try. Name one in providers.{target.model.provider}.models.")
    await fetch(runtime.pools, target, target.format.models_url(target.endpoint.base_url))
    return "listed its models"


async def _probe_store(runtime: Runtime) -> str:
    """Take a lease and release it. That is a write which leaves nothing behind."""
    store = runtime.storage.sessions()
    name = f"doctor-{os.urandom(_LEASE_NAME_BYTES).hex()}"
    await store.lease(name, name, _LEASE_SECONDS)
    await store.release(name, name)
    return "took a write"


async def _probe_redis(coordinator: RedisCoordinator) -> str:
    if not await coordinator.is_reachable():
        raise Error("Redis does not answer. Check that it runs, and the address and password in `redis`.")
    return "answered"
