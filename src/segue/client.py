"""The front door."""

import threading
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar, Unpack, overload

from segue.agent.counting import Counter
from segue.agent.session import Conduct, Session
from segue.agent.shelf import Shelf
from segue.agent.step import step
from segue.agent.toolbox import Approve
from segue.catalog.facts import Facts
from segue.config import ConfigSource, load, resolved
from segue.core import bridge
from segue.core.bridge import sync
from segue.core.errors import Error, InputError
from segue.core.inputs import Input
from segue.core.json import Json
from segue.core.messages import Text
from segue.core.replies import Reply
from segue.core.requests import Options, Request, Settings, build, checked
from segue.core.streams import AsyncStream, Stream
from segue.routing import batches
from segue.routing.health import Status
from segue.routing.router import Router
from segue.stores import Head, Store, open_store

T = TypeVar("T")

_BLANK = Text("")


def _request(messages: Input, options: Mapping[str, Any]) -> Request:
    request = build(messages, checked(options))
    if not any(part != _BLANK for message in request.messages for part in message.parts):
        raise InputError("There is nothing to send.")
    return request


class Client:
    """One interface to every model. Make one and share it: it is safe across threads, event loops and forks.

    `config` is a path or a dict. Left out, it is `SEGUE_CONFIG`, else the user's own file, else the built-in catalogue
    with keys from the environment. `store` is a session store of your own, in place of the config's.
    """

    def __init__(self, config: ConfigSource = None, *, store: Store | None = None) -> None:
        self.config = load(config)
        self.router = Router(self.config)
        self._store = store
        self._shelf: Shelf | None = None
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"Client(routes={list(self.config.routes)})"

    @overload
    async def achat(self, messages: Input, *, output: type[T], **options: Unpack[Settings]) -> Reply[T]: ...
    @overload
    async def achat(self, messages: Input, **options: Unpack[Options]) -> Reply: ...
    async def achat(self, messages: Input, **options: Any) -> Reply:
        """One reply to a string, or to a list of strings, parts, messages and OpenAI-style dicts. No tool is run."""
        return await step(self.router, _request(messages, options), None)

    @overload
    def chat(self, messages: Input, *, output: type[T], **options: Unpack[Settings]) -> Reply[T]: ...
    @overload
    def chat(self, messages: Input, **options: Unpack[Options]) -> Reply: ...
    def chat(self, messages: Input, **options: Any) -> Reply:
        """One reply to a string, or to a list of strings, parts, messages and OpenAI-style dicts. No tool is run."""
        return bridge.run(step(self.router, _request(messages, options), None))

    def astream(self, messages: Input, **options: Unpack[Options]) -> AsyncStream:
        """As `achat`, with events as they come. The request is sent when you begin to read."""
        request = _request(messages, options)
        return AsyncStream(lambda sink: step(self.router, request, sink))

    def stream(self, messages: Input, **options: Unpack[Options]) -> Stream:
        """As `chat`, with events as they come. The request is sent when you begin to read."""
        request = _request(messages, options)
        return Stream(lambda sink: step(self.router, request, sink))

    def abatch(
        self, prompts: Iterable[Input] | AsyncIterable[Input], *, concurrency: int = 16, **options: Unpack[Options]
    ) -> AsyncIterator[tuple[int, Reply | Error]]:
        """Each prompt's index with its reply or its error, as they finish. Prompts are read only as they are needed."""
        given = checked(options)
        return batches.abatch(lambda prompt: self.achat(prompt, **given), prompts, concurrency)

    def batch(
        self, prompts: Iterable[Input], *, concurrency: int = 16, **options: Unpack[Options]
    ) -> Iterator[tuple[int, Reply | Error]]:
        """Each prompt's index with its reply or its error, as they finish. Prompts are read only as they are needed."""
        given = checked(options)
        return batches.batch(lambda prompt: self.achat(prompt, **given), prompts, concurrency)

    @property
    def shelf(self) -> Shelf:
        with self._lock:
            if self._shelf is None:
                store = self._store or open_store(resolved(self.config.store or "memory://", "store"))
                self._shelf = Shelf(store, self.config.sessions)
        return self._shelf

    def session(
        self,
        id: str | None = None,
        *,
        metadata: Json | None = None,
        approve: Approve | None = None,
        max_steps: int = 25,
        tool_timeout: float = 120,
        max_result_tokens: int = 25_000,
        counter: Counter | None = None,
        **options: Unpack[Options],
    ) -> Session:
        """Open a conversation, new or stored. `model` applies only to a new one, so reopening never undoes a switch.

        Args:
            metadata: Your own JSON values, to store with it.
            approve: Decides on each tool call before it runs.
            max_steps: The most calls to the model in one turn.
            tool_timeout: Seconds that a tool may take.
            max_result_tokens: A longer tool result keeps only its start and its end.
            counter: Counts the tokens of a text exactly.
        """
        conduct = Conduct(
            approve=approve,
            max_steps=max_steps,
            tool_timeout=tool_timeout,
            max_result_tokens=max_result_tokens,
            counter=counter,
            metadata=metadata,
        )
        return Session(self.router, self.shelf, id, checked(options), conduct)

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
        """Close connections. A client that is used again opens new ones."""
        await self.router.close()
        if self._shelf:
            await self._shelf.store.close()

    close = sync(aclose)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
