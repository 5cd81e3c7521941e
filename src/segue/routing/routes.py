"""From the name that a caller gives to the targets that may answer, in order."""

import hashlib
import logging
import random
import threading
import time
from collections import OrderedDict
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from segue.config import Config, expand_variables
from segue.config.providers import Providers
from segue.config.settings import Instance, Route
from segue.config.validation import as_route, instances_of, routes_after
from segue.core.errors import ConfigError
from segue.core.messages import Origin
from segue.core.replies import Change
from segue.core.requests import Options, Request
from segue.routing import rules
from segue.routing.limits import RateLimiter, RateLimits
from segue.routing.strategies import Pool
from segue.routing.targets import Target

if TYPE_CHECKING:
    from segue.routing.coordinator import RedisCoordinator

log = logging.getLogger("segue")

_REMEMBERED = 10_000
"""Conversations whose instance is remembered, and models that are kept resolved."""


Gates = dict[tuple[str, RateLimits], RateLimiter]


class Plan(Struct):
    """The targets for one call."""

    route: str
    """The name asked for, then each that a rule or split led to, as in `auto>smart`."""
    targets: dict[Target, Options] = {}
    """Each with its route's default parameters."""
    fallbacks: set[Target] = set()
    hedge: float | None = None
    affinity: float = 0
    changes: list[Change] = []

    @property
    def first(self) -> Target:
        return next(iter(self.targets))


def last_origin(request: Request) -> Origin | None:
    """Who wrote the newest assistant message."""
    for message in reversed(request.messages):
        if message.role == "assistant":
            return message.origin if message.origin and message.origin.provider else None
    return None


class Routes:
    """Resolves names once, and keeps the state that belongs to routes: turns, gates and affinity."""

    def __init__(self, config: Config, providers: Providers, shared: "RedisCoordinator | None", gates: Gates) -> None:
        self._config, self._providers, self._shared = config, providers, shared
        self._lock = threading.RLock()
        self._routes: dict[str, tuple[Route, Pool | None]] = {}
        self._targets: dict[object, Target] = {}
        self._gates = gates
        self._homes: OrderedDict[int, tuple[Target, float]] = OrderedDict()

    def targets(self) -> list[Target]:
        """The instances of every configured route and purpose, and any other that has been used."""
        for name in self._config.routes:
            for reached in (name, *routes_after(as_route(self._config.routes[name], self._config))):
                self._try(reached)
        for name in self._config.purposes.values():
            self._try(name)
        return list(self._targets.values())

    def _try(self, name: str) -> None:
        try:
            self._route(name)
        except ConfigError as problem:
            log.debug("%s cannot be resolved: %s", name, problem)

    def target(self, instance: Instance) -> Target:
        """The target for an instance. Equal instances are one target, in whichever routes they stand."""
        instance = replace(
            instance, model="/".join(self._providers.split(expand_variables(instance.model, "A route's model")))
        )
        key = (repr(instance), instance.api_key)
        with self._lock:
            if key not in self._targets:
                target = self._targets[key] = Target(instance, self._config, self._providers)
                if (caps := RateLimits(instance.rpm, instance.tpm, instance.concurrency)) != RateLimits():
                    gate = RateLimiter(target.rate_scope, caps, self._config.limits.queue, self._shared)
                    target.gate = self._gates.setdefault((target.rate_scope, caps), gate)
            return self._targets[key]

    def _route(self, name: str) -> tuple[Route, Pool | None]:
        if name not in self._routes:
            route = as_route(self._config.routes.get(name, name), self._config)
            with self._lock:
                if len(self._routes) > _REMEMBERED:  # Callers can make up names without end.
                    self._routes, self._targets = {}, {}
                targets = [self.target(instance) for instance in instances_of(route)]
                self._routes.setdefault(name, (route, Pool(targets, route.strategy) if targets else None))
        return self._routes[name]

    async def plan(
        self, request: Request, classify: rules.Classify, near: Target | None = None, peek: bool = False
    ) -> Plan:
        """The plan for a request. `near` is the target in the conversation; `peek` takes no pool's turn."""
        purpose = request.options.get("purpose") or "main"
        name = request.options.get("model") or self._config.purposes.get(purpose)
        if name is None and purpose != "main":
            cheap = await self._cheap(request, purpose, classify, near)
            return Plan(cheap.name, {cheap: {}})
        name = name or self.default()
        plan = Plan(name)
        for key in request.options.get("extra") or ():
            if key not in self._providers.names():
                plan.changes.append(Change("parameter", f"left out extra.{key}, as `extra` is keyed by provider"))
        await self._add(plan, name, request, classify, {}, primary=True, peek=peek)
        if len(plan.targets) > 1 and (home := self._home(plan, request)):
            plan.targets = {home: plan.targets[home]} | plan.targets
        return plan

    def default(self) -> str:
        """The main model: the config's, else the default of a provider that the user has a key for."""
        if name := self._config.purposes.get("main"):
            return name
        if provider := self._providers.with_key():
            return "/".join(self._providers.split(provider))
        raise ConfigError(
            'No model was named. Pass model="provider/model", set purposes.main, or set a provider\'s key.'
        )

    async def _cheap(self, request: Request, purpose: str, classify: rules.Classify, near: Target | None) -> Target:
        """The cheap model of the provider that is already in the conversation, with the same key."""
        if near is None:
            origin = last_origin(request)
            model = (
                origin and origin.provider and (origin.route.rpartition(">")[2] or f"{origin.provider}/{origin.model}")
            )
            asked = replace(request, options={"model": model or self.default()})
            near = (await self.plan(asked, classify, peek=True)).first
        provider = near.provider
        model = {"embed": provider.embed_model, "image": provider.image_model}.get(
            purpose, provider.cheap_model or near.model.id
        )
        if model is None:
            raise ConfigError(f"{near.model.provider} has no model for the purpose {purpose}. Set purposes.{purpose}.")
        if model == near.model.id:
            return near
        own = near.instance
        return self.target(Instance(model=f"{near.model.provider}/{model}", api_key=own.api_key, base_url=own.base_url))

    async def _add(
        self,
        plan: Plan,
        name: str,
        request: Request,
        classify: rules.Classify,
        params: Options,
        primary: bool,
        peek: bool,
    ) -> None:
        route, pool = self._route(name)
        if route.params or route.fit:
            params = params | route.params | ({"fit": True} if route.fit else {})  # type: ignore[assignment]
        if primary:
            plan.hedge, plan.affinity = route.hedge or plan.hedge, route.affinity
        if pool:
            for target in pool.ordered(advance=not peek):
                if not primary and target not in plan.targets:
                    plan.fallbacks.add(target)
                plan.targets.setdefault(target, params)
        elif route.rules or route.split:
            chosen, why = await self._choose(plan, name, route, request, classify)
            if primary:
                plan.route += f">{chosen}"
                plan.changes.append(Change("route", why))
                fields = {"event": "route", "route": name, "chose": chosen, "options": len(route.rules or route.split)}
                log.info("Route %s: %s.", name, why, extra={"segue": fields})
            await self._add(plan, chosen, request, classify, params, primary, peek)
        for fallback in route.fallbacks:
            await self._add(plan, fallback, request, classify, params, primary and not plan.targets, peek)

    async def _choose(
        self, plan: Plan, name: str, route: Route, request: Request, classify: rules.Classify
    ) -> tuple[str, str]:
        origin = last_origin(request)
        taken = (
            origin.route.removeprefix(f"{plan.route}>").partition(">")[0]
            if origin and origin.route != plan.route
            else ""
        )
        if route.split:
            unit = request.session or request.options.get("user")
            if taken not in route.split:
                dice = random.Random(
                    hashlib.sha256(f"{name} {unit}".encode(errors="replace")).digest() if unit else None
                )
                taken = dice.choices(list(route.split), list(route.split.values()))[0]
            return taken, f"the split {name} chose {taken}"
        if request.messages and request.messages[-1].role == "tool" and any(rule.use == taken for rule in route.rules):
            return taken, f"{taken} holds until its tool loop ends"
        if not (found := await rules.choose(route.rules, request, classify)):
            raise ConfigError(f"No rule of the route {name} holds for this request. End its rules with a plain `use`.")
        return found[0].use, found[1]

    def _home(self, plan: Plan, request: Request) -> Target | None:
        """The instance that holds the conversation's cache and signatures, while the affinity lasts."""
        if origin := last_origin(request):
            if origin.route != plan.route or time.time() - origin.time > plan.affinity:
                return None
            return next((target for target in plan.targets if target.label == origin.instance), None)
        # Plain dicts carry no origin, so such a conversation is known by its opening.
        if any(message.role == "assistant" for message in request.messages):
            target, since = self._homes.get(_opening(plan, request), (None, 0.0))
            return target if target in plan.targets and time.time() - since <= plan.affinity else None
        return None

    def answered(self, plan: Plan, request: Request, target: Target) -> None:
        """Remember where a conversation now lives."""
        if len(plan.targets) > 1 and request.session is None:
            with self._lock:
                self._homes[opening := _opening(plan, request)] = (target, time.time())
                self._homes.move_to_end(opening)
                if len(self._homes) > _REMEMBERED:
                    self._homes.popitem(last=False)


def _opening(plan: Plan, request: Request) -> int:
    first = next((message.text for message in request.messages if message.role == "user"), "")
    return hash((plan.route, request.options.get("user"), first))
