"""From the name that a caller gives to a plan of the targets that may answer."""

import hashlib
import logging
import random
from typing import Any, cast

from msgspec import Struct
from msgspec.structs import replace

from segue.config import Config
from segue.config.providers import Providers
from segue.config.settings import Instance, Route
from segue.core.errors import ConfigError
from segue.core.options import Options
from segue.core.records import Change
from segue.core.requests import BaseRequest, messages_of
from segue.routing.affinity import Affinity, find_last_origin
from segue.routing.limits import RateLimiters
from segue.routing.plan import Plan, extend_path, find_name_after, get_last_name
from segue.routing.routes import RouteTable
from segue.routing.rules import Classify, choose_rule
from segue.routing.targets import Target

log = logging.getLogger("segue")


class _Planning(Struct, frozen=True):
    """What stays the same while the router walks through the routes for one request."""

    request: BaseRequest[Any]
    classify: Classify | None
    call_id: str | None
    """The call that the plan is for. A preview has none, and does not advance a pool's rotation."""


class Router:
    """Makes plans from the routes of one config."""

    def __init__(self, config: Config, providers: Providers, limiters: RateLimiters) -> None:
        self._config = config
        self._providers = providers
        self.routes = RouteTable(config, providers, limiters)
        self.affinity = Affinity()

    async def plan(
        self, request: BaseRequest[Any], call_id: str, classify: Classify | None, parent_target: Target | None
    ) -> Plan:
        """Make the plan for a call.

        Args:
            request: The request. Its `model` names the route, or else its purpose does.
            call_id: The call's id, for the log.
            classify: Asks a model which label fits a text, for rules that have a `label`.
            parent_target: The target that is already in the conversation. Work that has no model of its own, such as a
                summary, goes to the cheap model of that target's provider.

        Raises:
            ConfigError: No such route or model exists, or none of a route's rules holds.
        """
        return await self._plan(_Planning(request, classify, call_id), parent_target)

    async def preview(self, request: BaseRequest[Any], parent_target: Target | None = None) -> Plan:
        """Make the plan that a request would get next, as far as can be told without asking any model."""
        return await self._plan(_Planning(request, None, None), parent_target)

    def default_model(self) -> str:
        """Name the main model: the config's, or else the default of a provider that the user has a key for."""
        if name := self._config.purposes.get("main"):
            return name
        if provider := self._providers.find_default_provider():
            return "/".join(self._providers.split(provider))
        raise ConfigError(
            'No model was named. Pass model="provider/model", set purposes.main, or set a provider\'s key.'
        )

    async def _find_conversation_target(self, request: BaseRequest[Any]) -> Target:
        """Find the first target of the route that last answered a conversation, or else of the main model."""
        if origin := find_last_origin(messages_of(request)):
            name = get_last_name(origin.route) or f"{origin.provider}/{origin.model}"
        else:
            name = self.default_model()
        plan = await self.preview(replace(request, options={"model": name}))
        return plan.first

    async def _plan(self, planning: _Planning, parent_target: Target | None) -> Plan:
        request = planning.request
        name = request.options.get("model") or self._config.purposes.get(request.purpose)
        if name is None and request.purpose != "main":
            target = self._find_target_for_purpose(
                parent_target or await self._find_conversation_target(request), request.purpose
            )
            return Plan(target.name, {target: {}})

        plan = Plan(name or self.default_model())
        for provider in request.options.get("extra") or ():
            if provider not in self._providers.names():
                plan.changes.append(Change("parameter", f"left out extra.{provider}, as `extra` is keyed by provider"))
        await self._add_route(plan, plan.route, planning, {}, is_primary=True)
        if len(plan.targets) > 1:
            self._prefer_last_target(plan, request)
        return plan

    def _prefer_last_target(self, plan: Plan, request: BaseRequest[Any]) -> None:
        if last := self.affinity.find_target(plan, request):
            plan.targets = {last: plan.targets[last]} | plan.targets

    def _find_target_for_purpose(self, parent_target: Target, purpose: str) -> Target:
        """Find the model that a target's provider has for a purpose, and use it with the same key."""
        provider = parent_target.provider
        special_models = {"embed": provider.embed_model, "image": provider.image_model}
        model = special_models.get(purpose, provider.cheap_model or parent_target.model.id)
        if model is None:
            raise ConfigError(
                f"{parent_target.model.provider} has no model for the purpose {purpose}. Set purposes.{purpose}."
            )
        if model == parent_target.model.id:
            return parent_target
        instance = Instance(
            model=f"{parent_target.model.provider}/{model}",
            api_key=parent_target.instance.api_key,
            base_url=parent_target.instance.base_url,
        )
        return self.routes.get_target(instance)

    async def _add_route(self, plan: Plan, name: str, planning: _Planning, defaults: Options, is_primary: bool) -> None:
        """Add a route's targets to a plan, then those of its fallbacks. A route that is not primary is a fallback."""
        route = self.routes.get_route(name)
        settings = route.settings
        if settings.params:
            defaults = defaults | cast(Options, settings.params)
        if settings.fit:
            defaults = defaults | {"fit": True}
        if is_primary:
            plan.hedge = settings.hedge or plan.hedge
            plan.affinity = settings.affinity

        if route.pool:
            for target in route.pool.order_targets(advance=planning.call_id is not None):
                if target not in plan.targets:
                    plan.targets[target] = defaults
                    if not is_primary:
                        plan.fallbacks.add(target)
        elif settings.rules or settings.split:
            chosen, reason = await _choose_branch(plan, name, settings, planning)
            if is_primary:
                plan.route = extend_path(plan.route, chosen)
                plan.changes.append(Change("route", reason))
                _log_choice(name, settings, chosen, reason, planning.call_id)
            await self._add_route(plan, chosen, planning, defaults, is_primary)

        for fallback in settings.fallbacks:
            # A route may consist of fallbacks alone. The first of them is then its primary choice.
            await self._add_route(plan, fallback, planning, defaults, is_primary and not plan.targets)


async def _choose_branch(plan: Plan, name: str, route: Route, planning: _Planning) -> tuple[str, str]:
    """Choose the route that a split or a list of rules leads to, and say why."""
    request = planning.request
    messages = messages_of(request)
    last_branch = _find_last_branch(plan, request)
    if route.split:
        chosen = last_branch if last_branch in route.split else _draw_from_split(name, route.split, request)
        return chosen, f"the split {name} chose {chosen}"

    in_tool_loop = bool(messages) and messages[-1].role == "tool"
    if in_tool_loop and any(rule.use == last_branch for rule in route.rules):
        return last_branch, f"{last_branch} holds until its tool loop ends"
    choice = await choose_rule(route.rules, request, planning.classify)
    if choice is None:
        raise ConfigError(f"No rule of the route {name} holds for this request. End its rules with a plain `use`.")
    return choice


def _find_last_branch(plan: Plan, request: BaseRequest[Any]) -> str:
    """Find the branch that the conversation's last answer took from this point of the route, if any."""
    origin = find_last_origin(messages_of(request))
    if origin is None or origin.route == plan.route:
        return ""
    return find_name_after(origin.route, plan.route)


def _draw_from_split(name: str, weights: dict[str, float], request: BaseRequest[Any]) -> str:
    """Draw a branch by its weight. One session, or else one user, always draws the same."""
    owner = request.session or request.options.get("user")
    seed = hashlib.sha256(f"{name} {owner}".encode(errors="replace")).digest() if owner else None
    return random.Random(seed).choices(list(weights), list(weights.values()))[0]


def _log_choice(name: str, route: Route, chosen: str, reason: str, call_id: str | None) -> None:
    options = len(route.rules or route.split)
    fields = {"event": "route", "call_id": call_id, "route": name, "chose": chosen, "options": options}
    log.info("Route %s: %s.", name, reason, extra={"segue": fields})
