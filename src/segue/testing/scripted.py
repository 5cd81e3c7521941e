"""The scripted model, which answers each request with the next step of a script."""

import os
from collections import deque
from pathlib import Path
from typing import Self

from segue.client import Client
from segue.config.yaml import read_yaml
from segue.core import bridge
from segue.core.json import Json, dumps
from segue.testing.redirect import redirect_config
from segue.testing.server import ScriptedServer
from segue.testing.steps import Answer, Call, Fault, ReceivedRequest, Say, Step


class ScriptedModel:
    """A model for tests, which answers each request with the next step of a script.

    The model is a real server on loopback, so your code goes through all of Segue: handoff, retries and accounting.
    The server runs for the length of a `with` block. It only chats: it makes no embeddings or images.

    Args:
        *steps: The answers, in order. Each is a string, a dict (sent as JSON text), a `Call` or a list of them, a
            `Say`, a `Fault`, or a function that takes the request and returns one of those.
        then: The step that answers every request after the script has run out. Without it, such a request fails.

    Attributes:
        steps: The steps that have not been used yet.
        requests: The requests so far, oldest first. Each has a `model`, its `messages`, and the names of its `tools`.
        url: The server's address, once the `with` block has begun.

    Raises:
        AssertionError: At the end of the `with` block, if a request found no step. If a step's function raised an
            exception, that is raised there in the same way.

    Example:
        ```python
        with ScriptedModel(Call("get_weather", {"city": "Oslo"}), "It rains.") as model:
            reply = model.client().session(tools=[get_weather]).send("Weather in Oslo?")

        assert reply.text == "It rains."
        assert model.requests[0].tools == ["get_weather"]
        ```
    """

    def __init__(self, *steps: Step, then: Step | None = None) -> None:
        self.steps = deque(steps)
        self.requests: list[ReceivedRequest] = []
        self._default_step = then
        self._server = ScriptedServer(self._choose_answer)
        self._clients: list[Client] = []
        self._first_error: Exception | None = None

    def __enter__(self) -> Self:
        """Start the server."""
        self.url = bridge.run(self._server.start())
        return self

    def __exit__(self, *_: object) -> None:
        """Close the clients and the server, and raise the script's first error if it had one."""
        for client in self._clients:
            client.close()
        bridge.run(self._server.stop())
        if self._first_error:
            raise self._first_error

    def client(self, config: Json | str | os.PathLike[str] | None = None) -> Client:
        """Make a client on which every provider except `local` is this model.

        Your own model names, routes, retries and budgets work as they are, and need no keys. Call this inside the
        `with` block. The client is closed when the block ends.

        Args:
            config: Your config, as a dict or the path of a YAML file. Its `store`, `redis` and `mcp` are used as
                they are, so replace them in a test.

        Raises:
            ConfigError: The config cannot be read, or is wrong.

        Example:
            ```python
            with ScriptedModel("Hello.") as model:
                client = model.client({"routes": {"smart": "anthropic/claude-sonnet-5-6"}})
                assert client.chat("Hi", model="smart").text == "Hello."
            ```
        """
        if isinstance(config, str | os.PathLike):
            config = dict(read_yaml(Path(config).expanduser()))
        client = Client(redirect_config(config or {}, self.url))
        self._clients.append(client)
        return client

    def _choose_answer(self, request: ReceivedRequest) -> Say | Fault:
        """Record a request, and return the script's answer to it."""
        self.requests.append(request)
        try:
            answer = self._take_next_step(request)
        except Exception as error:
            # This runs in the server, where the test cannot see an exception. `__exit__` raises it.
            if self._first_error is None:
                self._first_error = error
            return Fault("bad_request")
        return _expand_short_form(answer)

    def _take_next_step(self, request: ReceivedRequest) -> Answer:
        step = self.steps.popleft() if self.steps else self._default_step
        answer = step(request) if callable(step) else step
        if answer is None:
            raise AssertionError(f"The script has no step for request {len(self.requests)}.")
        return answer


def _expand_short_form(answer: Answer) -> Say | Fault:
    """Turn a string, a dict or tool calls into the `Say` that they stand for."""
    if isinstance(answer, str):
        return Say(answer)
    if isinstance(answer, dict):
        return Say(dumps(answer).decode())
    if isinstance(answer, Call):
        return Say(calls=(answer,))
    if isinstance(answer, list):
        return Say(calls=tuple(answer))
    return answer
