"""Agents: a model, a system prompt, tools and an output, for use again and again."""

from collections.abc import Callable
from typing import Generic, Unpack

from segue.agent.repository import SessionRepository
from segue.agent.session import Session
from segue.agent.settings import TurnSettings
from segue.agent.turn import enclosing_requests
from segue.calls.runtime import Runtime
from segue.core.errors import SessionError
from segue.core.inputs import Input
from segue.core.options import CommonOptions, Options, pick_payer_options, validate_options
from segue.core.replies import Output, Reply
from segue.core.streams import AsyncStream, Stream
from segue.core.tools import Tool
from segue.storage import open_store

MAX_DEPTH = 6
"""The most turns within turns, as when agents call each other as tools."""
_DESCRIPTION_LENGTH = 300
"""An agent without a description is described by so many characters of its system prompt."""


class Agent(Generic[Output]):
    """A model with a system prompt, tools and an output. Get one from `Client.agent`.

    It holds no conversation, so it can be run many times, and many times at once.

    Example:
        agent = client.agent(model="smart", system="You look up orders.", tools=[find_order])
        print(agent.run("Where is order A-17?").text)
    """

    def __init__(
        self,
        runtime: Runtime,
        get_repository: Callable[[], SessionRepository],
        settings: TurnSettings,
        options: Options,
        description: str,
    ) -> None:
        self._runtime = runtime
        self._get_repository = get_repository
        self._settings = settings
        self.options = options
        self.name = settings.name or ""
        self.description = description or (options.get("system") or "")[:_DESCRIPTION_LENGTH]

    def __repr__(self) -> str:
        return f"Agent({self.name!r})"

    async def arun(self, messages: Input, **options: Unpack[Options]) -> Reply[Output]:
        """Work on a task until it is answered. The arguments, the reply and the errors are those of `Session.asend`."""
        return await self._open_unstored(options).asend(messages)

    def run(self, messages: Input, **options: Unpack[Options]) -> Reply[Output]:
        """Work on a task until it is answered. The arguments, the reply and the errors are those of `Session.send`."""
        return self._open_unstored(options).send(messages)

    def stream(self, messages: Input, **options: Unpack[Options]) -> Stream:
        """Act as `run`, and yield the events of every step as they come."""
        return self._open_unstored(options).stream(messages)

    def astream(self, messages: Input, **options: Unpack[Options]) -> AsyncStream:
        """Act as `arun`, and yield the events of every step as they come."""
        return self._open_unstored(options).astream(messages)

    def session(self, id: str | None = None, **options: Unpack[CommonOptions]) -> Session:
        """Open a stored conversation with this agent, new or old."""
        merged = self.options | validate_options(options)
        return Session(self._runtime, self._get_repository(), id, merged, self._settings)

    def as_tool(self, name: str | None = None, description: str | None = None, timeout: float = 900) -> Tool:
        """Make a tool by which another agent hands this one a task.

        Args:
            name: The tool's name. The default is the agent's.
            description: What the other model is told of it. The default is the agent's description.
            timeout: Seconds that a task may take.
        """

        async def delegate(task: str) -> object:
            reply = await self.arun(task)
            return reply.text if reply.output is None else reply.output

        task = {"type": "string", "description": "The whole task. The agent sees nothing else of the conversation."}
        parameters = {
            "type": "object",
            "properties": {"task": task},
            "required": ["task"],
            "additionalProperties": False,
        }
        return Tool(name or self.name, description or self.description, parameters, delegate, timeout=timeout)

    def _open_unstored(self, options: Options) -> Session:
        """Open a session for one run. Inside another turn it is a `subagent`, and that turn's payer pays."""
        enclosing = enclosing_requests.get()
        if len(enclosing) >= MAX_DEPTH:
            raise SessionError(f"Agents are nested more than {MAX_DEPTH} deep. Do this part without delegating it.")
        inherited: Options = {}
        if enclosing:
            inherited = pick_payer_options(enclosing[-1].options) | {"purpose": "subagent"}
        repository = SessionRepository(open_store("memory://"), self._runtime.snapshot.config.sessions)
        merged = inherited | self.options | validate_options(options)
        return Session(self._runtime, repository, None, merged, self._settings)
