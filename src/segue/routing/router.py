"""The front of routing: one client's routes, connections and health, and the calls that use them."""

import asyncio
import logging
import re
from collections.abc import Sequence
from typing import TypeVar

from msgspec.structs import replace

from segue.calls.attempts import AttemptLoop, Job, Shop, record_for
from segue.calls.health_checks import Checks
from segue.calls.operations.chat import ChatJob
from segue.calls.response_cache import ResponseCache, replayed
from segue.config import Config
from segue.config.providers import Providers
from segue.config.validation import validate
from segue.core.errors import ConfigError, Error, ProviderError, StreamError
from segue.core.events import Sink
from segue.core.messages import Message
from segue.core.replies import Attempt, Reply, total_cost
from segue.core.requests import Options, Request, attribution
from segue.handoff.window.manager import WindowManager
from segue.routing.budgets import Budgets, meters
from segue.routing.health import Health, Status
from segue.routing.routes import Gates, Plan, Routes
from segue.routing.targets import Target
from segue.storage import Storage
from segue.telemetry import traces
from segue.telemetry.recorder import Recorder
from segue.transport.http import ConnectionPools
from segue.wire.format import check_format

log = logging.getLogger("segue")

T = TypeVar("T")

_CLASSIFY_DEADLINE = 10.0
_CLASSIFY = "Which label fits the request in the next message? Answer with the label alone, or with `none`.\n\n"


class Router:
    def __init__(self, config: Config) -> None:
        self.config, self.pools, self.backends, shared = config, ConnectionPools(), Storage(config), None
        if config.redis and (redis := self.backends.redis()):
            from segue.routing.coordinator import RedisCoordinator

            shared = RedisCoordinator(redis)
        self.accounts, self.budgets = Recorder(self.backends), Budgets(self.backends)
        self.shop = Shop(config, Health(config.health), shared, self.budgets, self._report, self._plan_for)
        self.checks = Checks(self.pools, lambda: self.routes.targets(), self.shop)
        self._gates: Gates = {}
        self.configure(config)

    def configure(self, config: Config) -> None:
        """Go by a config from the next call on, or raise a `ConfigError` and change nothing.

        Connections, health, spend and what has been used of each limit carry over.
        """
        if (config.store, config.redis) != (self.config.store, self.config.redis):
            raise ConfigError("`store` and `redis` change only with a restart.")
        validate(config, providers := Providers(config))
        for name in config.providers:
            try:
                check_format(providers.get(name).api)
            except ConfigError as problem:
                raise ConfigError(f"providers.{name}.api: {problem}") from None
        self._cache = ResponseCache(config.response_cache, self.backends) if config.response_cache else None
        self.config = self.shop.config = config
        self.providers, self.budgets.of_all, self.shop.health.settings = providers, config.budgets, config.health
        self.routes: Routes = Routes(config, providers, self.shop.shared, self._gates)

    def _report(self, record: Attempt) -> None:
        self.accounts.report(record)
        for meter in meters.get():
            meter.attempts.append(record)

    async def _plan_for(self, request: Request, route: str) -> Plan:
        return await self.plan(replace(request, options=request.options | {"model": route}))

    async def plan(self, request: Request, near: Target | None = None) -> Plan:
        """The targets for a request."""

        async def classify(text: str, labels: dict[str, str]) -> str | None:
            return await self._classify(request, text, labels)

        return await self.routes.plan(request, classify, near)

    async def peek(self, request: Request) -> Plan:
        """The plan that a request would get, as far as can be told without sending anything."""
        return await self.routes.plan(request, _unclassified, peek=True)

    async def _classify(self, request: Request, text: str, labels: dict[str, str]) -> str | None:
        listed = "\n".join(f"{label}: {description}" for label, description in labels.items())
        asking = aside(request, "classify", _CLASSIFY + listed, text[:4000] or "(no text)")
        try:
            async with asyncio.timeout(_CLASSIFY_DEADLINE):
                near = None if "classify" in self.config.purposes else (await self.peek(request)).first
                answer = (await self.chat(asking, await self.routes.plan(asking, _unclassified, near), attempts=2)).text
        except (Error, TimeoutError) as problem:
            log.info("The classifier failed: %s", type(problem).__name__)
            return None
        named = [label for label in labels if re.search(rf"(?<![\w-]){re.escape(label)}(?![\w-])", answer, re.I | re.A)]
        return named[0] if len(named) == 1 else "none"

    async def run(self, plan: Plan, job: Job[T], attempts: int | None = None) -> tuple[T, Target, tuple[Attempt, ...]]:
        """Take any kind of job through the attempt loop."""
        self.checks.start()
        call = AttemptLoop(self.shop, plan, job, attempts)
        with traces.call_span(job.request, plan.route, plan.first.model.provider, job.sink is not None) as span:
            result, target = await call.run()
            if span:
                traces.finish_call_span(span, call.records, result)
        return result, target, tuple(call.records)

    async def chat(
        self,
        request: Request,
        plan: Plan,
        sink: Sink | None = None,
        fitting: WindowManager | None = None,
        *,
        attempts: int | None = None,
        then: Sequence[Message] = (),
    ) -> Reply:
        """One reply from one model. The messages in `then` follow the fitted history."""
        cache = self._cache if request.options.get("cache") is not False else None
        key = cache.key(replace(request, messages=[*request.messages, *then]), plan) if cache else ""
        if cache and (kept := await cache.get(key)):
            self._report(record := record_for(request, plan.route, kept.model, outcome="cached"))
            if sink:
                await sink.send(replayed(kept))
            return replace(kept, attempts=(record,))
        job = ChatJob(self.pools, plan, request, sink, fitting, then)
        try:
            reply, target, records = await self.run(plan, job, attempts)
        except ProviderError as error:
            if isinstance(error, StreamError) or not job.partial:
                raise
            broken = StreamError(error.message, status=error.status)  # The consumer holds text that nobody finished.
            broken.model, broken.partial, broken.attempts = error.model, job.partial, error.attempts
            raise broken from None
        self.routes.answered(plan, request, target)
        if cache and not any(change.kind == "budget" for change in reply.changes):
            await cache.put(key, reply)
        return replace(reply, attempts=records, cost=total_cost(records))

    async def health(self) -> list[Status]:
        now = asyncio.get_running_loop().time()
        if self.shop.shared:
            await self.shop.shared.refresh(self.shop.health, now)
        return self.statuses(now)

    def statuses(self, now: float) -> list[Status]:
        return [self.shop.health.status(target, now) for target in self.routes.targets()]

    async def close(self) -> None:
        await self.checks.stop()
        await self.pools.close()
        await self.budgets.settle()
        await self.accounts.close()
        await self.backends.close()


async def _unclassified(text: str, labels: dict[str, str]) -> None:
    return None


def aside(request: Request, purpose: str, system: str, text: str, max_tokens: int | None = None) -> Request:
    """A side call for `request`, such as a summary, which is booked to the same user, project and session."""
    options: Options = {"purpose": purpose, "system": system, "reasoning": "off", "cache": False}
    options |= attribution(request.options)
    if max_tokens:
        options["max_tokens"] = max_tokens
    return Request([Message.of("user", text)], (), options, None, request.session)
