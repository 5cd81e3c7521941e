"""The large pieces of work, each as a call to the library and as a request to the gateway."""

import base64
import functools
import itertools
import random
from collections.abc import Awaitable, Callable
from typing import Any

import segue
from benchmarks import conversations
from benchmarks.harness.load import send_load
from benchmarks.stalls.deployment import EMBEDDING_ROUTE, FITTING_ROUTE, PLAIN_ROUTE, Deployment
from benchmarks.workloads import ANSWER, Json
from benchmarks.workloads.ledger import fill_ledger
from benchmarks.workloads.requests import HttpRequest, build_chat_request, build_post

_MILLION = 10**6
_QUESTION = {"role": "user", "content": conversations.QUESTION}
_TURNS_OF_SMALL_TALK = 2000

LibraryCall = Callable[[], Awaitable[object]]


class Case:
    """A piece of work of a given size. What the size counts, such as bytes or messages, is up to each case."""

    expected = ANSWER
    """A text that the library's result, as a string, and the gateway's reply must contain."""

    def __init__(self, title: str, size: int) -> None:
        self.title = title
        self.size = size

    def fill_store(self, deployment: Deployment, size: int) -> None:
        """Store what the work needs. Most cases need nothing."""

    def make_library_call(self, client: segue.Client, size: int) -> LibraryCall:
        """Build the input, and return the function that does the work."""
        raise NotImplementedError

    def build_request(self, size: int) -> HttpRequest:
        raise NotImplementedError


class ChatCase(Case):
    """One chat call, with messages given as dicts."""

    def __init__(
        self, title: str, size: int, build_messages: Callable[[int], list[Json]], route: str = PLAIN_ROUTE
    ) -> None:
        super().__init__(title, size)
        self._build_messages = build_messages
        self._route = route

    def make_library_call(self, client: segue.Client, size: int) -> LibraryCall:
        return functools.partial(client.achat, self._build_messages(size), model=self._route)

    def build_request(self, size: int) -> HttpRequest:
        return build_chat_request(self._route, self._build_messages(size))


class SessionCase(Case):
    """A new process's first turn in a session that is already long."""

    _SESSION_ID = "long"

    def fill_store(self, deployment: Deployment, size: int) -> None:
        history = _build_long_history(size)
        with segue.Client(deployment.config_path) as client:
            client.session(self._SESSION_ID, model=FITTING_ROUTE).add(history[:-1])
        # The gateway's sessions belong to a key, so only the gateway can begin one.
        with deployment.start_gateway() as gateway:
            send_load(gateway.address, self._build_turn(history), ANSWER)

    def make_library_call(self, client: segue.Client, size: int) -> LibraryCall:
        return functools.partial(client.session(self._SESSION_ID).asend, [_QUESTION])

    def build_request(self, size: int) -> HttpRequest:
        return self._build_turn([_QUESTION])

    def _build_turn(self, messages: list[Json]) -> HttpRequest:
        return build_chat_request(FITTING_ROUTE, messages)._replace(headers={"x-segue-session": self._SESSION_ID})


class EmbeddingCase(Case):
    """One call for the embeddings of many texts."""

    expected = "text-embedding-3-small"

    def make_library_call(self, client: segue.Client, size: int) -> LibraryCall:
        return functools.partial(client.aembed, _list_small_talk()[:size], model=EMBEDDING_ROUTE)

    def build_request(self, size: int) -> HttpRequest:
        return build_post("/v1/embeddings", {"model": EMBEDDING_ROUTE, "input": _list_small_talk()[:size]})


class ReportCase(Case):
    """A report of a month's usage by user. The gateway makes it for its page."""

    expected = "user-99"

    def fill_store(self, deployment: Deployment, size: int) -> None:
        fill_ledger(deployment.database_path, records=size)

    def make_library_call(self, client: segue.Client, size: int) -> LibraryCall:
        return functools.partial(client.ausage, "user", since="30d")

    def build_request(self, size: int) -> HttpRequest:
        return HttpRequest("/ui/figures?by=user&since=30d&period=day", method="GET")


def _list_small_talk() -> list[str]:
    return [message.text for message in conversations.chat(3, _TURNS_OF_SMALL_TALK).messages]


def _build_dialogue(texts: list[str]) -> list[Json]:
    """Build turns of the user and the assistant from an even number of texts, and end with a question."""
    roles = itertools.cycle(("user", "assistant"))
    turns: list[Json] = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return [*turns, _QUESTION]


def _build_long_history(characters: int, message_length: int = 500) -> list[Json]:
    """Build a history of small talk with so many characters in all."""
    small_talk = " ".join(_list_small_talk())
    text = small_talk * (characters // len(small_talk) + 1)
    return _build_dialogue([text[start : start + message_length] for start in range(0, characters, message_length)])


def _build_short_messages(count: int) -> list[Json]:
    return _build_dialogue([f"Step {number}." for number in range(count)])


def _build_image_message(size: int) -> list[Json]:
    data = base64.b64encode(random.Random(0).randbytes(size)).decode()
    parts: list[Any] = [
        {"type": "text", "text": "What is this?"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
    ]
    return [{"role": "user", "content": parts}]


CASES = [
    ChatCase("Fitting 20 MB with recall", 20 * _MILLION, _build_long_history, FITTING_ROUTE),
    SessionCase("A session's first turn on a stored history of 20 MB", 20 * _MILLION),
    ChatCase("100,000 short messages", 100_000, _build_short_messages),
    ChatCase("A 20 MB image", 20 * _MILLION, _build_image_message),
    ChatCase("A 60 MB request", 60 * _MILLION, functools.partial(_build_long_history, message_length=100_000)),
    EmbeddingCase("Embedding 2,048 texts in 1,536 dimensions", 2048),
    ReportCase("A usage report over a million records", _MILLION),
]
