"""Every section of the configuration, with its settings and their defaults.

The field names are the keys of the config file. `parsing.py` checks a config against these annotations.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from segue.catalog.entries import Entry
from segue.catalog.facts import Facts
from segue.config.cloud import Cloud
from segue.core.json import Json
from segue.core.options import Params
from segue.core.secret import Secret

PositiveInt = Annotated[int, Meta(ge=1)]
PositiveFloat = Annotated[float, Meta(gt=0)]

PartialFacts = Annotated[Json, Facts]
"""Some of a model's facts. They are checked as `Facts` but stay a dict, so that they can override the catalogue's."""

MAX_BUDGET_USD = 9_000_000


class Section(Struct, frozen=True, kw_only=True):
    """A group of settings in the config."""


class Timeouts(Section, frozen=True):
    """The time limits of one attempt, in seconds.

    A stream's keep-alive comments do not count as output. Time spent waiting for a slow reader does not count.
    """

    connect: PositiveFloat = 10
    """The longest wait for a connection."""
    first_output: PositiveFloat = 300
    """The longest wait for a stream's first output, or for the whole of a reply that is not streamed."""
    stall: PositiveFloat = 90
    """The longest wait between two outputs of a stream."""


PartialTimeouts = Annotated[Json, Timeouts]
"""Some of the timeouts. They stay a dict, so that those that are left out can be inherited."""


class Retry(Section, frozen=True):
    """How long Segue keeps trying when a call fails."""

    attempts: PositiveInt = 6
    """The most attempts for one call."""
    deadline: PositiveFloat = 600
    """The most seconds for all attempts and the waits between them. It does not end a stream that makes progress."""


class Proxy(Section, frozen=True):
    """The proxy through which providers are reached."""

    url: Secret | None = None
    """The proxy's address. If left out, the usual variables, such as `HTTPS_PROXY`, apply."""
    mode: Literal["all", "overseas", "off"] = "all"
    """Which providers use the proxy: all of them, only those outside mainland China, or none."""


class Provider(Entry, frozen=True, kw_only=True):
    """A provider: the fields of a catalogue entry, and the settings that only the user can give."""

    api_key: Secret | None = None
    """The key. It overrides the variables in `key_env`."""
    account: str | None = None
    """A label for the organisation that owns the key. Keys with the same label share signed reasoning."""
    organization: str | None = None
    """The value of OpenAI's organization header."""
    project: str | None = None
    """The value of OpenAI's project header."""
    cloud: Cloud = Cloud()
    """How to sign in without a key."""
    headers: dict[str, Secret] = {}
    """HTTP headers to add to each request."""
    query: dict[str, str] = {}
    """Query parameters to add to each request's URL."""
    proxy: Secret | Proxy | None = None
    """This provider's own proxy, or `off`. A URL here applies whatever the top-level mode is, even to loopback."""
    ca: str | None = None
    """More certificate authorities to trust: a PEM file, a folder, or `system` for the operating system's store."""
    timeouts: PartialTimeouts = {}
    """Timeouts that override the top-level ones."""
    allow_unlisted: bool | None = None
    """Whether a model that the catalogue does not list may be used. If left out, the top-level setting applies."""
    defaults: PartialFacts = {}
    """Facts for all of the provider's models."""
    models: dict[str, PartialFacts] = {}
    """Facts for single models, by id. They override all other facts."""


class Instance(Section, frozen=True):
    """One model with one key, as a member of a route's pool.

    `api_key`, `base_url`, `account` and `timeouts` override the provider's settings of the same names.
    """

    model: str
    """The model, as `provider/model`."""
    name: str | None = None
    """The label in records, health and metrics. If left out, it is made from the model and a digest of the key."""
    api_key: Secret | None = None
    base_url: str | None = None
    account: str | None = None
    weight: PositiveFloat = 1
    """The instance's share of the calls, relative to the others in its pool."""
    rpm: PositiveInt | None = None
    """The most requests in a minute."""
    tpm: PositiveInt | None = None
    """The most tokens in a minute."""
    concurrency: PositiveInt | None = None
    """The most requests at the same time."""
    timeouts: PartialTimeouts = {}


class Rule(Section, frozen=True):
    """Chooses a model or a route for the requests that meet all of its conditions.

    A rule without conditions matches every request.
    """

    use: str
    """The model or route to choose."""
    name: str | None = None
    """The rule's name in a reply's `changes`, and for the classifier."""
    keywords: tuple[str, ...] = ()
    """The newest user message must contain one of these words, in upper or lower case."""
    regex: str | None = None
    """The newest user message must match this regular expression."""
    code: bool | None = None
    """The newest user message must contain code, or if this is false, must not."""
    media: bool | None = None
    """The conversation must contain media, or if this is false, must not."""
    tools: bool | None = None
    """The request must have tools, or if this is false, must not."""
    min_input: int | None = None
    """The fewest tokens in the newest user message."""
    max_input: int | None = None
    """The most tokens in the newest user message."""
    min_history: int | None = None
    """The fewest tokens in the whole conversation."""
    max_history: int | None = None
    """The most tokens in the whole conversation."""
    function: Any = None
    """A function that takes the request and must return true. It may be given as `module:name`."""
    label: str | None = None
    """A description of the requests. The model for the `classify` purpose must pick it from the route's labels."""


class Route(Section, frozen=True):
    """A name for a choice of models. The choice is made in one of three ways: `instances`, `rules` or `split`."""

    model: str | None = None
    """A short way to write a pool of one instance."""
    instances: tuple[str | Instance, ...] = ()
    """A pool of instances that share the calls. A string is short for an instance with only a `model`."""
    strategy: Literal["round_robin", "least_busy", "fastest", "cheapest", "in_order"] = "round_robin"
    """How an instance is chosen from the pool."""
    rules: tuple[Rule, ...] = ()
    """Rules that choose by what the request contains. They are tried in order."""
    split: dict[str, PositiveFloat] = {}
    """Models or routes that share the calls, each with its weight."""
    fallbacks: tuple[str, ...] = ()
    """The models or routes to try next, in order, when the route's own choice fails."""
    params: Params = {}
    """Default options for the route's calls, fallbacks included. A call's own options override them."""
    fit: bool = False
    """Whether single calls are fitted to the model's window, as a session's calls are."""
    hedge: PositiveFloat | None = None
    """After this many seconds without output, a second request starts and races the first."""
    affinity: Annotated[float, Meta(ge=0)] = 300
    """For this many seconds, a conversation stays with the instance that last answered it."""


class Health(Section, frozen=True):
    """When Segue stops using an endpoint that keeps failing, and when it tries that endpoint again."""

    failures: PositiveInt = 5
    """The number of failures in a row that opens an endpoint's circuit breaker."""
    cooldown: PositiveFloat = 2
    """The seconds until an open breaker lets a probe through. The wait doubles, up to 30, while probes fail."""
    check_every: PositiveFloat | None = None
    """The seconds between active health checks, which list models and cost no tokens. If left out, there are none."""


class Limits(Section, frozen=True):
    """Limits on the calls that Segue holds back because of an instance's `rpm`, `tpm` or `concurrency`."""

    queue: PositiveInt = 10_000
    """The most calls that may wait for one instance."""


class Sessions(Section, frozen=True):
    """How sessions are fitted to a model's window, and how they are locked during a turn."""

    fit_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.8
    """A history is shortened once it fills this share of the window."""
    summary_deadline: PositiveFloat = 20
    """The most seconds to wait for a summary, or for a search by embeddings."""
    lock_timeout: PositiveFloat = 300
    """The most seconds that a turn waits for a busy session."""
    lease: PositiveFloat = 10
    """If a process dies while it holds a session's lock, the session is free again after this many seconds."""


class Budget(Section, frozen=True):
    """A limit on what calls may cost."""

    usd: Annotated[float, Meta(ge=0, le=MAX_BUDGET_USD)]
    """The limit, in US dollars."""
    by: Literal["all", "user", "project", "session", "key"] = "all"
    """Whether all calls share one budget, or each user, project, session or key has its own."""
    per: Literal["day", "month", "total"] = "total"
    """The period after which the budget starts again. Days and months are those of UTC. `total` never ends."""
    only: str | None = None
    """The one user, project, session or key that the budget is for. If left out, each has a budget of this size."""
    optional: bool = False
    """Whether a call that lacks the field named in `by` is let through. Otherwise it is refused."""
    then: str | None = None
    """The model or route that takes the calls once the budget is used up. If left out, they are refused."""


class ResponseCache(Section, frozen=True):
    """A cache that answers a repeated request with the earlier reply."""

    ttl: PositiveFloat = 3600
    """The seconds for which a reply is kept."""
    where: Literal["memory", "redis"] = "memory"
    """Whether replies are kept in this process, or in the config's Redis."""


class McpServer(Section, frozen=True):
    """An MCP server that provides tools: either a program to start, or a server that speaks streamable HTTP."""

    command: str | None = None
    """The program to start."""
    args: tuple[str, ...] = ()
    """The program's arguments."""
    env: dict[str, Secret] = {}
    """Environment variables for the program."""
    cwd: str | None = None
    """The program's working directory."""
    url: Secret | None = None
    """The address of the HTTP server."""
    headers: dict[str, Secret] = {}
    """Headers to send to the HTTP server."""
    prefix: str = ""
    """Text to put before the name of each tool. It is needed when two servers have tools of the same name."""


class Gateway(Section, frozen=True):
    """The settings of the HTTP gateway that `segue serve` runs."""

    allow: tuple[str, ...] = ()
    """The guarded fields that callers may set, such as `service_tier`, and URL schemes they may use, such as `gs:`."""
    max_body: PositiveInt = 64
    """The most megabytes in one request."""
    max_requests: PositiveInt = 10_000
    """The most requests that one worker handles at the same time."""
    heartbeat: PositiveFloat = 10
    """After this many seconds without output, a stream gets a keep-alive."""
    drain: PositiveInt = 300
    """The seconds that running requests get to finish when the gateway shuts down."""
    keep_responses: PositiveFloat = 30
    """The days for which a reply is kept, so that `previous_response_id` can name it."""


class Config(Section, frozen=True):
    """The whole configuration. Every setting has a default, so an empty config is valid."""

    providers: dict[str, Annotated[Json, Provider]] = {}
    """Settings by provider name. Under a built-in name they override the catalogue. Any other name adds a provider."""
    routes: dict[str, str | Route] = {}
    """Routes by name. A string is short for a route to that one model or route."""
    purposes: dict[str, str] = {}
    """The model or route for each purpose, such as `main` or `summary`."""
    allow_unlisted: bool = True
    """Whether a model that the catalogue does not list may be used. It gets its provider's default facts."""
    retry: Retry = Retry()
    timeouts: Timeouts = Timeouts()
    proxy: Secret | Proxy = Proxy()
    """A proxy's URL, `off`, or the full settings."""
    ca: str | None = None
    """More certificate authorities to trust: a PEM file, a folder, or `system` for the operating system's store."""
    health: Health = Health()
    limits: Limits = Limits()
    sessions: Sessions = Sessions()
    store: Secret | None = None
    """The URL of the database for all that Segue stores. If left out, that is kept in memory."""
    redis: Secret | None = None
    """The URL of a Redis through which several processes share their limits and health."""
    budgets: tuple[Budget, ...] = ()
    response_cache: ResponseCache | None = None
    """If left out, replies are not cached."""
    mcp: dict[str, McpServer] = {}
    """MCP servers by name."""
    gateway: Gateway = Gateway()
