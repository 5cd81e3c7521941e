"""The shape of the configuration."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from segue.catalog.facts import Entry, Facts
from segue.config.cloud import Cloud
from segue.core.json import Json
from segue.core.requests import Params
from segue.core.secret import Secret

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
FactsPatch = Annotated[Json, Facts]
"""Some of a model's facts: checked as `Facts`, but kept as given, to be laid over the catalogue's."""


class Section(Struct, frozen=True, kw_only=True):
    pass


class Timeouts(Section, frozen=True):
    """Seconds. Keep-alive comments are not output, and time spent waiting for the consumer does not count."""

    connect: Positive = 10
    first_output: Positive = 300
    """Until a stream's first output, or the whole of a reply that is not streamed."""
    stall: Positive = 90
    """Between two outputs of a stream."""


class Retry(Section, frozen=True):
    attempts: Count = 6
    deadline: Positive = 600
    """Seconds, over all attempts and waits. It does not cut a stream that is making progress."""


class Proxy(Section, frozen=True):
    url: Secret | None = None
    """Left out: the usual proxy variables."""
    mode: Literal["all", "overseas", "off"] = "all"


class Provider(Entry, frozen=True, kw_only=True):
    """A catalogue entry with the user's own settings."""

    api_key: Secret | None = None
    account: str | None = None
    """A label for the organisation behind the key. Keys with one label share signed reasoning."""
    organization: str | None = None
    project: str | None = None
    cloud: Cloud = Cloud()
    headers: dict[str, Secret] = {}
    query: dict[str, str] = {}
    proxy: Secret | Proxy | None = None
    """A URL, or `off`. It holds whatever the global mode says, on loopback too."""
    ca: str | None = None
    """A PEM file or folder of authorities to trust as well, or `system` for the operating system's own store."""
    timeouts: Annotated[Json, Timeouts] = {}
    allow_unlisted: bool | None = None
    defaults: FactsPatch = {}
    models: dict[str, FactsPatch] = {}


class Instance(Section, frozen=True):
    """One model with one key."""

    model: str
    name: str | None = None
    api_key: Secret | None = None
    base_url: str | None = None
    account: str | None = None
    weight: Positive = 1
    rpm: Count | None = None
    tpm: Count | None = None
    concurrency: Count | None = None
    timeouts: Annotated[Json, Timeouts] = {}


class Rule(Section, frozen=True):
    """Chooses `use` when all of its conditions hold. A rule without any always holds."""

    use: str
    name: str | None = None
    keywords: tuple[str, ...] = ()
    regex: str | None = None
    code: bool | None = None
    media: bool | None = None
    tools: bool | None = None
    min_input: int | None = None
    max_input: int | None = None
    """Tokens in the newest user message."""
    min_history: int | None = None
    max_history: int | None = None
    """Tokens in the whole conversation."""
    function: Any = None
    """A function of the request, or its `module:name`."""
    label: str | None = None
    """A description, which holds if the `classify` purpose picks it among the route's labels."""


class Route(Section, frozen=True):
    """A name for a choice of models: a pool of `instances`, or `rules`, or a `split`."""

    model: str | None = None
    """Short for one instance."""
    instances: tuple[str | Instance, ...] = ()
    strategy: Literal["round_robin", "least_busy", "fastest", "cheapest", "in_order"] = "round_robin"
    rules: tuple[Rule, ...] = ()
    split: dict[str, Positive] = {}
    fallbacks: tuple[str, ...] = ()
    params: Params = {}
    fit: bool = False
    hedge: Positive | None = None
    """Seconds without output after which a second request races the first."""
    affinity: Annotated[float, Meta(ge=0)] = 300
    """Seconds for which a conversation stays with the instance that last answered it."""


class Health(Section, frozen=True):
    failures: Count = 5
    """Failures in a row that open an endpoint's breaker."""
    cooldown: Positive = 2
    """Seconds until the first probe. They double, up to 30, while probes fail."""
    check_every: Positive | None = None
    """Seconds between active checks, which list models and cost no tokens."""


class Limits(Section, frozen=True):
    queue: Count = 10_000
    """Calls that may wait for one instance."""


class Sessions(Section, frozen=True):
    fit_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.8
    """The share of the window from which a history is fitted."""
    summary_deadline: Positive = 20
    lock_timeout: Positive = 300
    lease: Positive = 10
    """Seconds after which the session of a process that has died is free again."""


class Budget(Section, frozen=True):
    usd: Annotated[float, Meta(ge=0, le=9_000_000)]
    by: Literal["all", "user", "project", "session", "key"] = "all"
    per: Literal["day", "month", "total"] = "total"
    """Days and months are UTC's."""
    only: str | None = None
    """The one user, project, session or key that it is for. Left out: each has a budget of this size."""
    optional: bool = False
    """A call without the field that it goes by is let through, not refused."""
    then: str | None = None
    """The route to move to once it is used up. Left out: calls are refused."""


class ResponseCache(Section, frozen=True):
    ttl: Positive = 3600
    where: Literal["memory", "redis"] = "memory"


class McpServer(Section, frozen=True):
    """A program to start, or the URL of a server that speaks streamable HTTP."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, Secret] = {}
    cwd: str | None = None
    url: Secret | None = None
    headers: dict[str, Secret] = {}
    prefix: str = ""
    """Put before each tool's name, where two servers have tools of one name."""


class Gateway(Section, frozen=True):
    allow: tuple[str, ...] = ()
    """The guarded fields that callers may set, such as `service_tier`, and URL schemes, such as `gs:`."""
    max_body: Count = 64
    """Megabytes in one request."""
    max_requests: Count = 10_000
    """Requests under way in one worker."""
    heartbeat: Positive = 10
    """Seconds of quiet after which a stream gets a sign of life."""
    drain: Count = 300
    """Seconds that requests get to finish at a shutdown."""
    keep_responses: Positive = 30
    """Days for which `previous_response_id` can name a reply."""


class Config(Section, frozen=True):
    providers: dict[str, Annotated[Json, Provider]] = {}
    routes: dict[str, str | Route] = {}
    purposes: dict[str, str] = {}
    allow_unlisted: bool = True
    retry: Retry = Retry()
    timeouts: Timeouts = Timeouts()
    proxy: Secret | Proxy = Proxy()
    ca: str | None = None
    health: Health = Health()
    limits: Limits = Limits()
    sessions: Sessions = Sessions()
    store: Secret | None = None
    redis: Secret | None = None
    budgets: tuple[Budget, ...] = ()
    response_cache: ResponseCache | None = None
    mcp: dict[str, McpServer] = {}
    gateway: Gateway = Gateway()
