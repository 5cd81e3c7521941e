"""The front door."""

import difflib
import os
import threading
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar, Unpack, overload

from segue.agent.agents import Agent, approver
from segue.agent.counting import Counter
from segue.agent.mcp import McpSource
from segue.agent.repository import SessionRepository
from segue.agent.session import Session
from segue.agent.step import step
from segue.agent.tool_runner import Approve, ToolRunner
from segue.agent.turn import AgentSettings
from segue.calls import batches
from segue.calls.operations import embed as embeddings
from segue.calls.operations.embed import Embeddings
from segue.catalog.facts import Facts
from segue.config import Config, ConfigSource, load
from segue.config.validation import validate
from segue.core import bridge
from segue.core.bridge import sync
from segue.core.errors import ConfigError, Error, InputError, suggest
from segue.core.inputs import Input, require_content
from segue.core.json import Json
from segue.core.replies import Attempt, Reply
from segue.core.requests import Options, Request, Settings, build_request, require_positive, validate_options
from segue.core.streams import AsyncStream, Stream
from segue.core.tools import Tool
from segue.memory.extraction import Extractor
from segue.memory.memories import Memories
from segue.routing.health import Status
from segue.routing.router import Router
from segue.storage import Head, Store, Total, VectorStore, When, open_store
from segue.telemetry.metrics import Metrics
from segue.telemetry.record_queue import for_each_record

T = TypeVar("T")


class SessionOptions(Settings, total=False):
    """The options of a session or an agent, beside those of its calls."""

    approve: Approve | None
    """Decides on each tool call before it runs."""
    max_steps: int
    """The most calls to the model in one turn: 25."""
    tool_timeout: float
    """Seconds that a tool may take: 120."""
    max_result_tokens: int
    """A longer tool result keeps only its start and its end: 25,000."""
    counter: Counter | None
    """Counts the tokens of a text exactly."""
    memory: bool
    """Remember lasting facts about the `user`, and recall them."""


class Client:
    """One interface to every model. Make one and share it: it is safe across threads, event loops and forks.

    `config` is a path or a dict. Left out, it is `SEGUE_CONFIG`, else the user's own file, else the built-in catalogue
    with keys from the environment. `store` and `memories` are stores of your own, in place of the config's.
    """

    def __init__(
        self, config: ConfigSource = None, *, store: Store | None = None, memories: VectorStore | None = None
    ) -> None:
        self.router = Router(load(config))
        self.memory = Memories(self.router, memories)
        """Long-term memories: add, list, search and delete them."""
        self._extractor = Extractor(self.router, self.memory)
        self._mcp: list[McpSource] = []
        self._metrics: Metrics | None = None
        self._store = store
        self._shelf: SessionRepository | None = None
        self._lock = threading.Lock()

    @property
    def config(self) -> Config:
        """The settings in force."""
        return self.router.config

    def __repr__(self) -> str:
        return f"Client(routes={list(self.config.routes)})"

    def _request(self, messages: Input, options: Mapping[str, Any]) -> Request:
        request = build_request(messages, validate_options(options))
        require_content(request.messages)
        return request

    @overload
    async def achat(self, messages: Input, *, output: type[T], **options: Unpack[Settings]) -> Reply[T]: ...
    @overload
    async def achat(self, messages: Input, **options: Unpack[Options]) -> Reply: ...
    async def achat(self, messages: Input, **options: Any) -> Reply:
        """One reply to a string, or to a list of strings, parts, messages and OpenAI-style dicts. No tool is run."""
        return await step(self.router, self._request(messages, options), None)

    @overload
    def chat(self, messages: Input, *, output: type[T], **options: Unpack[Settings]) -> Reply[T]: ...
    @overload
    def chat(self, messages: Input, **options: Unpack[Options]) -> Reply: ...
    def chat(self, messages: Input, **options: Any) -> Reply:
        """One reply to a string, or to a list of strings, parts, messages and OpenAI-style dicts. No tool is run."""
        return bridge.run(step(self.router, self._request(messages, options), None))

    def astream(self, messages: Input, **options: Unpack[Options]) -> AsyncStream:
        """As `achat`, with events as they come. The request is sent when you begin to read."""
        request = self._request(messages, options)
        return AsyncStream(lambda sink: step(self.router, request, sink))

    def stream(self, messages: Input, **options: Unpack[Options]) -> Stream:
        """As `chat`, with events as they come. The request is sent when you begin to read."""
        request = self._request(messages, options)
        return Stream(lambda sink: step(self.router, request, sink))

    def abatch(
        self, prompts: Iterable[Input] | AsyncIterable[Input], *, concurrency: int = 16, **options: Unpack[Options]
    ) -> AsyncIterator[tuple[int, Reply | Error]]:
        """Each prompt's index with its reply or its error, as they finish. Prompts are read only as they are needed."""
        given = validate_options(options)
        return batches.abatch(lambda prompt: self.achat(prompt, **given), prompts, concurrency)

    def batch(
        self, prompts: Iterable[Input], *, concurrency: int = 16, **options: Unpack[Options]
    ) -> Iterator[tuple[int, Reply | Error]]:
        """Each prompt's index with its reply or its error, as they finish. Prompts are read only as they are needed."""
        given = validate_options(options)
        return batches.batch(lambda prompt: self.achat(prompt, **given), prompts, concurrency)

    async def aembed(
        self, texts: str | Iterable[str], *, dimensions: int | None = None, **options: Unpack[Settings]
    ) -> Embeddings:
        """A vector for each text, all from one model: `model`, or that of the `embed` purpose."""
        return await embeddings.embed(self.router, texts, validate_options(options), dimensions=dimensions)

    embed = sync(aembed)

    async def aimage(self, prompt: str, *, n: int = 1, size: str | None = None, **options: Unpack[Settings]) -> Reply:
        """Draw pictures, with `model` or that of the `image` purpose. They are the reply's `images`."""
        from segue.calls.operations.image import image

        return await image(self.router, prompt, validate_options(options), n=n, size=size)

    image = sync(aimage)

    @property
    def shelf(self) -> SessionRepository:
        """The session store, with the turns and the histories that this client holds."""
        with self._lock:
            self._shelf = self._shelf or SessionRepository(
                self._store or self.router.backends.sessions(), self.config.sessions
            )
        return self._shelf

    def _conduct(self, given: dict[str, Any], name: str | None = None) -> AgentSettings:
        """How a session is to work, from the options that say so. They are taken out of `given`."""
        for option in given.keys() - SessionOptions.__optional_keys__ - {"output"}:
            if hint := difflib.get_close_matches(option, SessionOptions.__optional_keys__, 1, 0.85):
                raise InputError(f"Unknown option {option}. Did you mean {hint[0]}?")
        for option in ("approve", "counter"):
            if given.get(option) is not None and not callable(given[option]):
                raise InputError(f"{option} must be a function.")
        toolbox = ToolRunner(
            given.pop("approve", None),
            require_positive("tool_timeout", given.pop("tool_timeout", None), 120.0),
            require_positive("max_result_tokens", given.pop("max_result_tokens", None), 25_000),
        )
        return AgentSettings(
            toolbox=toolbox,
            max_steps=require_positive("max_steps", given.pop("max_steps", None), 25),
            counter=given.pop("counter", None),
            extractor=self._extractor if given.pop("memory", False) else None,
            name=name,
        )

    def session(
        self,
        id: str | None = None,
        *,
        metadata: Json | None = None,
        output: Any = None,
        **options: Unpack[SessionOptions],
    ) -> Session:
        """Open a conversation, new or stored. `model` applies only to a new one, so reopening never undoes a switch."""
        given = {**options, "output": output}
        conduct = self._conduct(given)
        return Session(self.router, self.shelf, id, validate_options(given), conduct, metadata)

    @overload
    def agent(
        self, *, output: type[T], name: str = ..., description: str = ..., **options: Unpack[SessionOptions]
    ) -> Agent[T]: ...
    @overload
    def agent(
        self, *, output: Any = None, name: str = ..., description: str = ..., **options: Unpack[SessionOptions]
    ) -> Agent[Any]: ...
    def agent(self, *, name: str = "agent", description: str = "", **options: Any) -> Agent[Any]:
        """A model with a system prompt, tools and an output. Other agents know it by its `name` and `description`."""
        conduct = self._conduct(options, name)

        def open(id: str | None, options: Options, stored: bool) -> Session:
            shelf = self.shelf if stored else SessionRepository(open_store("memory://"), self.config.sessions)
            return Session(self.router, shelf, id, options, conduct)

        return Agent(open, validate_options(options), name, description)

    def approver(self, policy: str) -> Approve:
        """A hook for `approve=`: the `classify` purpose judges each tool call by your policy. A failure denies."""
        return approver(self.router, policy)

    async def amcp(self, /, name: str | None = None, **server: Any) -> list[Tool]:
        """The tools of an MCP server: one in the config, or one given by `command` and `args`, or by `url`.

        Without arguments, the tools of every server in the config. Servers run until the client is closed.
        """
        servers = self.config.mcp
        if server:
            name = name or os.path.basename(server.get("command") or "server")
            servers = load({"mcp": {name: server}}).mcp
            validate(Config(mcp=servers), self.router.providers)
        if name is not None and name not in servers:
            raise ConfigError(f"The config has no MCP server {name}.{suggest(name, servers)}")
        tools = []
        for chosen in [name] if name else servers:
            source = next((s for s in self._mcp if s.server == servers[chosen]), None)
            if source is None:
                self._mcp.append(source := McpSource(chosen, servers[chosen]))
            tools += await source.tools()
        return tools

    mcp = sync(amcp)

    async def ausage(
        self, /, by: str | Iterable[str] | None = None, since: When = None, until: When = None, **where: str | None
    ) -> list[Total]:
        """Attempts, tokens, cost and latency, in one total for each value of the fields in `by`.

        Fields: purpose, route, model, instance, session, user, project, key, tags, outcome, day, hour. `since` and
        `until` take a time, a date or an age such as `7d`. Other keywords filter, as in `session="ada-1"`.
        """
        return await self.router.accounts.usage(by, since, until, where)

    usage = sync(ausage)

    async def arecords(self, /, limit: int = 100, since: When = None, **where: str | None) -> list[Attempt]:
        """The records of the latest attempts, the oldest first. Keywords filter, as in `usage`."""
        return await self.router.accounts.records(limit, since, where)

    records = sync(arecords)

    def on_attempt(self, hook: Callable[[Attempt], object]) -> None:
        """Call `hook` with the record of each attempt, on a thread of its own. It cannot delay or fail a call."""
        self.router.accounts.subscribe(f"The hook {getattr(hook, '__name__', '')}", for_each_record(hook))

    @property
    def metrics(self) -> Metrics:
        """A Prometheus collector, which counts from the first time that you ask for it."""
        with self._lock:
            self._metrics = self._metrics or Metrics(
                self.router.accounts, lambda: self.router.statuses(time.monotonic())
            )
        return self._metrics

    async def asessions(self, user: str | None = None) -> list[Head]:
        """The stored sessions, or those of one user, the last used first."""
        return await self.shelf.store.heads(user)

    sessions = sync(asessions)

    def models(self, provider: str | None = None) -> dict[str, Facts]:
        """The catalogue with your config laid over it, by `provider/model`."""
        providers = self.router.providers
        names = [provider] if provider else providers.names()
        return {f"{name}/{model}": providers.facts(name, model) for name in names for model in providers.models(name)}

    async def ahealth(self) -> list[Status]:
        """The state of every configured instance, and of any other that has been called."""
        return await self.router.health()

    health = sync(ahealth)

    async def aclose(self) -> None:
        """Finish what is pending, write the ledger, and close connections. A client that is used again reopens them."""
        await self._extractor.finish()
        for source in self._mcp:
            await source.close()
        await self.router.close()
        if self._store:
            await self._store.close()

    close = sync(aclose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
