"""The front door. Each method turns its arguments into a request for `execute`, or hands over to a session."""

import copy
import threading
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar, Unpack, overload

from segue.agent.agents import Agent
from segue.agent.approver import make_approver
from segue.agent.mcp import McpServers
from segue.agent.repository import SessionRepository
from segue.agent.session import Session
from segue.agent.settings import SessionOptions, split_session_options
from segue.agent.tool_runner import Approve
from segue.calls.batches import run_batch, run_batch_async
from segue.calls.execute import execute, new_context
from segue.calls.operations.embed import Embeddings, build_embed_request
from segue.calls.operations.image import build_image_request
from segue.calls.runtime import Runtime
from segue.catalog.facts import Facts
from segue.config import Config, ConfigSource, load
from segue.core import bridge
from segue.core.bridge import sync
from segue.core.errors import Error
from segue.core.events import Sink
from segue.core.inputs import Input, read_input, require_content, snapshot_input, to_messages
from segue.core.json import Json
from segue.core.offload import MANY_ITEMS, offload
from segue.core.options import CommonOptions, Options, validate_options
from segue.core.records import Attempt
from segue.core.replies import Reply
from segue.core.requests import Request, build_request
from segue.core.streams import AsyncStream, Stream
from segue.core.tools import Tool
from segue.memory.bank import MemoryBank
from segue.memory.extraction import MemoryExtractor
from segue.memory.memories import Memories
from segue.routing.health import Status
from segue.storage import Head, Store, Total, VectorStore, When
from segue.telemetry.metrics import Metrics
from segue.telemetry.record_queue import for_each_record

T = TypeVar("T")


class Client:
    """One interface to every model. Make one and share it: it is safe across threads, event loops and forks.

    Each method that does I/O has an async twin with an `a` in front, such as `achat`.

    Args:
        config: A path or a dict. The default is the file that `SEGUE_CONFIG` names, or else the user's own file, or
            else the built-in catalogue with keys from the environment.
        store: A session store of your own, in place of the config's.
        memories: A store of your own for long-term memories.

    Raises:
        ConfigError: The config cannot be read, or is wrong.

    Example:
        with segue.Client() as client:
            print(client.chat("Why is the sky blue?", model="deepseek/deepseek-flash").text)
    """

    def __init__(
        self, config: ConfigSource = None, *, store: Store | None = None, memories: VectorStore | None = None
    ) -> None:
        self.runtime = Runtime(load(config))
        """The resources that all calls share. It is for Segue's own command and gateway, and may change."""
        bank = MemoryBank(self.runtime.storage, memories)
        self.memory = Memories(self.runtime, bank)
        """Long-term memories: add, list, search and delete them."""
        self._extractor = MemoryExtractor(bank)
        self._mcp_servers = McpServers()
        self._own_store = store
        self._lock = threading.Lock()
        self._repository: SessionRepository | None = None
        self._metrics: Metrics | None = None

    def __repr__(self) -> str:
        return f"Client(routes={list(self.config.routes)})"

    @property
    def config(self) -> Config:
        """The settings in force."""
        return self.runtime.snapshot.config

    @overload
    def chat(self, messages: Input, *, output: type[T], **options: Unpack[CommonOptions]) -> Reply[T]: ...
    @overload
    def chat(self, messages: Input, **options: Unpack[Options]) -> Reply: ...
    def chat(self, messages: Input, **options: Any) -> Reply:
        """Get one reply from a model. Nothing is stored, and no tool is run.

        Args:
            messages: A string, or a list of strings, parts, messages and OpenAI-style dicts.
            **options: `model`, `system`, `tools`, `output`, `max_tokens` and the other `Options`.

        Raises:
            InputError: A message, a tool or an option is malformed. Nothing was sent.
            ConfigError: There is no such model, or no key for it.
            ProviderError: No target gave an answer. Its subclass says why, and its `attempts` what was tried.
            BudgetError: A budget refuses the call.
            OutputError: The answer does not match `output`, even after corrections.

        Example:
            reply = client.chat("Why is the sky blue?", model="deepseek/deepseek-flash")
            print(reply.text, reply.cost)
        """
        return bridge.run(self._execute(_build_chat_request(messages, options)))

    @overload
    async def achat(self, messages: Input, *, output: type[T], **options: Unpack[CommonOptions]) -> Reply[T]: ...
    @overload
    async def achat(self, messages: Input, **options: Unpack[Options]) -> Reply: ...
    async def achat(self, messages: Input, **options: Any) -> Reply:
        """Get one reply from a model, in async code. The arguments and the errors are those of `chat`."""
        request = await read_input(messages, lambda given: _build_chat_request(given, options))
        return await self._execute(request)

    def stream(self, messages: Input, **options: Unpack[Options]) -> Stream:
        """Act as `chat`, and yield the reply's events as they come. The request is sent when you begin to read.

        Example:
            with client.stream("Tell me a story.") as stream:
                for text in stream.text_stream:
                    print(text, end="")
        """
        request = _build_chat_request(messages, options)
        return Stream(lambda sink: self._execute(request, sink))

    def astream(self, messages: Input, **options: Unpack[Options]) -> AsyncStream:
        """Act as `stream`, for `async with` and `async for`."""
        if isinstance(messages, list) and len(messages) > MANY_ITEMS:  # Reading it here would block the event loop.
            long_history = snapshot_input(messages)
            validate_options(options)  # A wrong option is refused here, as it is with a short history.
            return AsyncStream(lambda sink: self._execute_long_history(long_history, options, sink))
        request = _build_chat_request(messages, options)
        return AsyncStream(lambda sink: self._execute(request, sink))

    async def _execute_long_history(self, history: Input, options: Mapping[str, Any], sink: Sink | None) -> Reply:
        request = await offload(_build_chat_request, history, options)
        return await self._execute(request, sink)

    async def _execute(self, request: Request, sink: Sink | None = None) -> Reply:
        return await execute(request, new_context(self.runtime, request, sink))

    def batch(
        self, prompts: Iterable[Input], *, concurrency: int = 16, **options: Unpack[Options]
    ) -> Iterator[tuple[int, Reply | Error]]:
        """Answer many prompts, and yield each one's index with its reply or its error, as they finish.

        Args:
            prompts: Each is what `chat` takes. They are read only as they are needed.
            concurrency: The most calls at once.
            **options: As for `chat`.

        Example:
            for index, reply in client.batch(questions, model="cheap"):
                print(index, reply)
        """
        validated = validate_options(options)
        return run_batch(lambda prompt: self.achat(prompt, **validated), prompts, concurrency)

    def abatch(
        self, prompts: Iterable[Input] | AsyncIterable[Input], *, concurrency: int = 16, **options: Unpack[Options]
    ) -> AsyncIterator[tuple[int, Reply | Error]]:
        """Act as `batch`, for `async for`. The prompts may come from an async iterator."""
        validated = validate_options(options)
        return run_batch_async(lambda prompt: self.achat(prompt, **validated), prompts, concurrency)

    async def aembed(
        self, texts: str | Iterable[str], *, dimensions: int | None = None, **options: Unpack[CommonOptions]
    ) -> Embeddings:
        """Get a vector for each text, all from one model: `model`, or else that of the `embed` purpose.

        Args:
            texts: One text or any number of them. Segue splits them into as many requests as the provider needs.
            dimensions: The length of the vectors, where the model lets you choose.
            **options: `model`, `extra`, and whom the call is charged to. The errors are those of `chat`.

        Example:
            vectors = client.embed(["a cat", "a dog"]).vectors
        """
        request = build_embed_request(texts, dimensions, validate_options(options))
        return await execute(request, new_context(self.runtime, request))

    embed = sync(aembed)

    async def aimage(
        self, prompt: str, *, n: int = 1, size: str | None = None, **options: Unpack[CommonOptions]
    ) -> Reply:
        """Make pictures, with `model` or else that of the `image` purpose. They are the reply's `images`.

        Args:
            prompt: What to draw. A refusal is a reply that stops with `content_filter`.
            n: How many pictures, up to 100.
            size: The width and the height in pixels, such as `1536x1024`.
            **options: `model`, `extra`, and whom the call is charged to. The errors are those of `chat`.

        Example:
            Path("cat.png").write_bytes(client.image("A cat on a bicycle").images[0].data)
        """
        request = build_image_request(prompt, n, size, validate_options(options))
        return await execute(request, new_context(self.runtime, request))

    image = sync(aimage)

    def session(
        self,
        id: str | None = None,
        *,
        metadata: Json | None = None,
        output: Any = None,
        **options: Unpack[SessionOptions],
    ) -> Session:
        """Open a conversation, new or stored. This does no I/O.

        Args:
            id: The session's id. Without one, a new id is made up.
            metadata: Your own JSON values, to store with it.
            output: A type or a JSON Schema for every answer.
            **options: As for `chat`, and those of `SessionOptions`. `model` applies only to a new session, so opening
                one again never undoes a switch.

        Raises:
            InputError: The id or an option is malformed.

        Example:
            session = client.session("ada-1", model="smart", system="Be brief.", user="ada")
        """
        settings, call_options = split_session_options({**options, "output": output}, self._extractor)
        return Session(self.runtime, self.repository, id, call_options, settings, metadata)

    async def asessions(self, user: str | None = None) -> list[Head]:
        """List the stored sessions, or those of one user, the last used first."""
        return await self.repository.store.heads(user)

    sessions = sync(asessions)

    @property
    def repository(self) -> SessionRepository:
        """The session store with the histories that this client keeps. It is for Segue's own command and gateway."""
        with self._lock:
            if self._repository is None:
                store = self._own_store or self.runtime.storage.sessions()
                self._repository = SessionRepository(store, self.config.sessions)
            return self._repository

    @overload
    def agent(
        self, *, output: type[T], name: str = ..., description: str = ..., **options: Unpack[SessionOptions]
    ) -> Agent[T]: ...
    @overload
    def agent(
        self, *, output: Any = None, name: str = ..., description: str = ..., **options: Unpack[SessionOptions]
    ) -> Agent[Any]: ...
    def agent(self, *, name: str = "agent", description: str = "", **options: Any) -> Agent[Any]:
        """Make an agent: a model with a system prompt, tools and an output, which can be run again and again.

        Args:
            name: What other agents and traces call it.
            description: What other agents are told of it. The default is the start of its system prompt.
            **options: As for `session`.
        """
        settings, call_options = split_session_options(options, self._extractor, name)
        return Agent(self.runtime, lambda: self.repository, settings, call_options, description)

    def approver(self, policy: str) -> Approve:
        """Make a function for `approve=` that has a model judge each tool call by your policy. A failure denies.

        Example:
            client.session(tools=[run_shell], approve=client.approver("Only commands that read."))
        """
        return make_approver(self.runtime, policy)

    async def amcp(self, /, name: str | None = None, **server: Any) -> list[Tool]:
        """Get the tools of MCP servers. A server runs until the client is closed.

        Args:
            name: A server in the config. With no argument at all, the tools of every server there are given.
            **server: A server that is not in the config, by `command` and `args`, or by `url`.

        Raises:
            ConfigError: There is no such server, or it does not start.
        """
        return await self._mcp_servers.list_tools(self.runtime.snapshot, name, server)

    mcp = sync(amcp)

    async def ausage(
        self, /, by: str | Iterable[str] | None = None, since: When = None, until: When = None, **where: str | None
    ) -> list[Total]:
        """Add up attempts, tokens, cost and latency from the ledger.

        Args:
            by: The fields to group by: purpose, route, model, instance, session, user, project, key, tags, outcome,
                day or hour. There is one total for each combination of their values.
            since: A time, a date, or an age such as `7d`.
            until: The same, for the end of the span.
            **where: Values that fields must have, as in `session="ada-1"`.

        Example:
            for total in client.usage(by="model", since="7d"):
                print(total.group, total.cost)
        """
        return await self.runtime.recorder.usage(by, since, until, where)

    usage = sync(ausage)

    async def arecords(self, /, limit: int = 100, since: When = None, **where: str | None) -> list[Attempt]:
        """List the records of the latest attempts, the oldest first. `since` and `where` filter them as in `usage`."""
        return await self.runtime.recorder.records(limit, since, where)

    records = sync(arecords)

    def on_attempt(self, hook: Callable[[Attempt], object]) -> None:
        """Call `hook` with the record of each attempt, on a thread of its own. It cannot delay or fail a call."""
        self.runtime.recorder.subscribe(f"The hook {getattr(hook, '__name__', '')}", for_each_record(hook))

    @property
    def metrics(self) -> Metrics:
        """A Prometheus collector, which counts from the first time that you ask for it."""
        with self._lock:
            if self._metrics is None:
                self._metrics = Metrics(self.runtime.recorder, lambda: self.runtime.list_statuses(time.monotonic()))
            return self._metrics

    def models(self, provider: str | None = None) -> dict[str, Facts]:
        """List the catalogue with your config laid over it, by `provider/model`: all of it, or one provider's part."""
        providers = self.runtime.snapshot.providers
        names = [provider] if provider else providers.names()
        found = {f"{name}/{model}": providers.facts(name, model) for name in names for model in providers.models(name)}
        return copy.deepcopy(found)  # Every client shares the catalogue's dicts.

    async def ahealth(self) -> list[Status]:
        """List the health of every configured instance, and of any other that has been called."""
        return await self.runtime.fetch_statuses()

    health = sync(ahealth)

    async def aclose(self) -> None:
        """Finish what is pending, write the ledger, and close connections. A client that is used again reopens them."""
        await self._extractor.finish()
        await self._mcp_servers.close()
        await self.runtime.close()
        if self._own_store:
            await self._own_store.close()

    close = sync(aclose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def _build_chat_request(messages: Input, options: Mapping[str, Any]) -> Request:
    validated = validate_options(options)
    return build_request(require_content(to_messages(messages)), validated)
