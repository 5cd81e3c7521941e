"""The model is a real server on loopback, so your code goes through all of Segue: handoff, retries and accounting."""

import asyncio
import os
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from aiohttp import web
from msgspec import Struct

from segue.catalog.files import provider, provider_names
from segue.client import Client
from segue.config.yaml import read
from segue.core import bridge, tokens
from segue.core.inputs import to_messages
from segue.core.json import Json, dumps, merge
from segue.core.messages import Message

_ERRORS = {
    "auth": (401, "The key is wrong"),
    "quota": (402, "There is no credit"),
    "rate_limit": (429, "Too many requests"),
    "server": (500, "The server failed"),
    "overflow": (400, "The prompt is too long"),
    "bad_request": (400, "The request is wrong"),
}


class Call(Struct, frozen=True):
    """The model calls a tool."""

    name: str
    arguments: Json = {}


class Say(Struct, frozen=True):
    """An answer with more to it than text."""

    text: str = ""
    calls: tuple[Call, ...] = ()
    reasoning: str = ""
    delay: float = 0


class Fault(Struct, frozen=True):
    """A failure. `cut` and `stall` come after `text`, in the middle of a stream."""

    kind: Literal["auth", "quota", "rate_limit", "server", "overflow", "bad_request", "cut", "stall"]
    text: str = ""
    retry_after: float = 0


class Seen(Struct, frozen=True):
    """A request as the model got it."""

    model: str
    messages: list[Message]
    tools: list[str]


Answer = str | Json | Call | list[Call] | Say | Fault
Step = Answer | Callable[[Seen], Answer]


class ScriptedModel:
    """Each request takes the next step: text, a dict (sent as JSON), calls, a fault, or a function of the request.

    With `then`, that step answers once the script has run out. Without it, such a request fails.

        with ScriptedModel(Call("get_weather", {"city": "Oslo"}), "It rains.") as model:
            model.client().session(tools=[get_weather]).send("Weather in Oslo?")
    """

    def __init__(self, *steps: Step, then: Step | None = None) -> None:
        self.steps, self._then = deque(steps), then
        self.requests: list[Seen] = []
        self._clients: list[Client] = []
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        bridge.run(self._start())
        return self

    def __exit__(self, *_: object) -> None:
        for client in self._clients:
            client.close()
        bridge.run(self._runner.cleanup())
        if self._failure:
            raise self._failure

    def client(self, config: Json | str | os.PathLike[str] | None = None) -> Client:
        """A client on which every provider but `local` is this model, so that your own names and routes work."""
        if isinstance(config, str | os.PathLike):
            config = dict(read(Path(config).expanduser()))
        config = merge({"purposes": {"main": "scripted/model"}}, config or {})
        own = {"api": "openai-chat", "base_url": self.url, "api_key": "scripted", "proxy": "off", "discover": False}
        given = config.get("providers", {})
        providers = {name: given.get(name, {}) | own for name in {"scripted", *provider_names(), *given} - {"local"}}
        for name in provider_names():
            if provider(name).keys() & {"only_api", "apis"}:  # These cannot be moved to another format.
                providers[name]["like"] = "scripted"
        providers["scripted"].setdefault("defaults", {"price": {"input": 0, "output": 0}})
        self._clients.append(Client(_without_addresses(config) | {"providers": given | providers}))
        return self._clients[-1]

    async def _start(self) -> None:
        app = web.Application(client_max_size=1 << 30)
        app.router.add_post("/chat/completions", self._answer)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    def _next(self, seen: Seen) -> Say | Fault:
        try:
            step = self.steps.popleft() if self.steps else self._then
            answer = step(seen) if callable(step) else step
            if answer is None:
                raise AssertionError(f"The script has no step for request {len(self.requests)}.")
        except Exception as problem:  # It is raised where the test can see it, at the end of the `with` block.
            self._failure = self._failure or problem
            return Fault("bad_request")
        if isinstance(answer, str | dict):
            return Say(answer if isinstance(answer, str) else dumps(answer).decode())
        if isinstance(answer, Call | list):
            return Say(calls=tuple(answer) if isinstance(answer, list) else (answer,))
        return answer

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        tools = [tool["function"]["name"] for tool in body.get("tools", ())]
        self.requests.append(seen := Seen(body["model"], to_messages(body["messages"]), tools))
        answer = self._next(seen)
        if isinstance(answer, Fault) and answer.kind in _ERRORS:
            status, message = _ERRORS[answer.kind]
            headers = {"retry-after": f"{answer.retry_after:f}"}
            return web.json_response({"error": {"message": message}}, status=status, headers=headers)
        await asyncio.sleep(answer.delay if isinstance(answer, Say) else 0)
        response = web.StreamResponse(headers={"content-type": "text/event-stream"})
        await response.prepare(request)
        for chunk in _chunks(answer, seen):
            await response.write(b"data: %s\n\n" % dumps(chunk))
        if isinstance(answer, Fault) and answer.kind == "stall":
            await asyncio.Event().wait()
        return response


def _chunks(answer: Say | Fault, seen: Seen) -> list[Json]:
    deltas: list[Json] = [{"content": answer.text[at : at + 8]} for at in range(0, len(answer.text), 8)]
    if isinstance(answer, Fault):
        return [{"choices": [{"delta": delta}]} for delta in deltas]
    calls = [
        {"id": f"call_{os.urandom(6).hex()}", "function": {"name": c.name, "arguments": c.arguments}}
        for c in answer.calls
    ]
    deltas = [{"reasoning_content": answer.reasoning}, *deltas, {"tool_calls": calls}]
    usage = {
        "prompt_tokens": sum(map(tokens.estimate_message, seen.messages)),
        "completion_tokens": tokens.estimate_text(answer.text) + 1,
    }
    return [
        *({"choices": [{"delta": delta}]} for delta in deltas),
        {"choices": [{"finish_reason": "stop"}], "usage": usage},
    ]


def _without_addresses(value: Any) -> Any:
    """A config in which no instance has an address or a key of its own, so that nothing leaves this machine."""
    if isinstance(value, dict):
        return {key: _without_addresses(item) for key, item in value.items() if key not in ("base_url", "api_key")}
    return [_without_addresses(item) for item in value] if isinstance(value, list) else value
