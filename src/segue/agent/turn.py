"""One turn of a session: steps of the model and its tools, each stored as it ends."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from segue.agent import metadata
from segue.agent.counting import Counter
from segue.agent.remembering import recall_memories
from segue.agent.repository import SessionRepository, SessionSnapshot
from segue.agent.step import step
from segue.agent.tool_runner import ToolRunner
from segue.core.errors import Error, InputError, SessionError
from segue.core.events import Sink
from segue.core.inputs import require_content
from segue.core.json import Json
from segue.core.messages import Message, ToolCall, ToolResult
from segue.core.replies import Reply, merge_replies
from segue.core.requests import Request
from segue.handoff.recall.index import Index
from segue.handoff.window.layout import Summary, WindowState
from segue.handoff.window.manager import WindowManager
from segue.memory.extraction import Extractor
from segue.routing.router import Router
from segue.telemetry import traces

T = TypeVar("T")

enclosing: ContextVar[tuple[Request, ...]] = ContextVar("segue_enclosing", default=())
"""The requests of the turns whose tools the present code runs in, the outermost first."""


class AgentSettings(msgspec.Struct, frozen=True, kw_only=True):
    """How a session works, beside the options of its calls."""

    toolbox: ToolRunner
    max_steps: int
    counter: Counter | None
    extractor: Extractor | None
    """Long-term memory, where it is on."""
    name: str | None = None
    """The agent's."""


def _stored(fields: Json, name: str, kind: type[T]) -> T:
    return msgspec.convert(fields.get(name) or {}, kind, str_keys=True)


def fitting_for(router: Router, request: Request, fields: Json, index: Index | None = None) -> WindowManager:
    """Fitting that goes on from what a session has stored."""
    state, summary = _stored(fields, "fit", WindowState), _stored(fields, "summary", Summary)
    return WindowManager(request, router.config.sessions.fit_threshold, state, summary, index)


def fitting_fields(fitting: WindowManager, before: Json) -> Json:
    """What a session must store of a fitting, as far as it has changed."""
    fields = msgspec.to_builtins({"fit": fitting.state, "summary": fitting.summary}, str_keys=True)
    if fitting.state.layout.digest:
        fields |= metadata.to_fields({"digest": fitting.state.layout.digest})
    return {name: value for name, value in fields.items() if value != before.get(name)}


async def append(
    shelf: SessionRepository, loaded: SessionSnapshot, messages: list[Message], fields: Json
) -> SessionSnapshot:
    """Store messages, provided that nobody else has since."""
    head = loaded.head
    if not await shelf.store.append(head.id, head.epoch, len(loaded.messages), messages, fields):
        raise SessionError(f"The session {head.id} was changed or deleted during this turn. Send the message again.")
    head = replace(head, length=len(loaded.messages) + len(messages), fields=head.fields | fields)
    return shelf.keep(SessionSnapshot(head, loaded.messages + messages, loaded.index))


async def begin(shelf: SessionRepository, id: str, user: str | None, messages: list[Message], fields: Json) -> None:
    """Store a new session that already has a history."""
    async with shelf.turn(id):
        if await shelf.read(id):
            raise SessionError(f"There is already a session {id}. Choose another id, or delete it first.")
        # What describes the messages is stored with them, so that a crash between the two steps harms nothing.
        await append(shelf, SessionSnapshot(await shelf.store.create(id, user, {}), [], Index()), messages, fields)


class Turn:
    """The user's messages are stored with the first reply, so a turn that fails before one leaves no trace."""

    def __init__(
        self,
        router: Router,
        shelf: SessionRepository,
        loaded: SessionSnapshot,
        request_for: Callable[[Json, list[Message]], Request],
        conduct: AgentSettings,
        sink: Sink | None,
    ) -> None:
        self._router, self._shelf, self._loaded, self._request_for = router, shelf, loaded, request_for
        self._conduct, self._sink = conduct, sink
        self._fitting: WindowManager | None = None
        self._total: Reply | None = None

    async def run(self, new: list[Message]) -> Reply:
        """The last reply, with the usage, cost and attempts of all steps."""
        try:
            with traces.agent_span(self._conduct.name, self._loaded.head.id):
                return await self._steps(self._unsent(new), self._conduct.max_steps)
        except Error as error:
            error.attempts = (self._total.attempts if self._total else ()) + error.attempts
            raise
        finally:
            self._loaded.index.truncate(len(self._loaded.messages))

    def _unsent(self, new: list[Message]) -> list[Message]:
        """`new`, unless it is being sent again after its turn broke off in the tool loop: then that turn goes on."""
        history, unfinished = self._loaded.messages, self._loaded.head.fields.get("unfinished")
        if unfinished is not None and new and history[unfinished[0] : unfinished[1]] == new:
            self._span = unfinished
            return []
        require_content(new or history)
        self._span = [len(history), len(history) + len(new)]
        if results := [part for message in new for part in message.parts if isinstance(part, ToolResult)]:
            calls = {call.id for message in (*history, *new) for call in message.tool_calls}
            for result in results:
                if result.call_id not in calls:
                    raise InputError(f"No tool call in this session has the id {result.call_id!r}.")
        return new

    async def _steps(self, new: list[Message], max_steps: int) -> Reply:
        for _ in range(max_steps):
            request = self._request_for(self._loaded.head.fields, self._loaded.messages + new)
            reply = await self._step(request)
            bare = {tool.name for tool in request.tools if tool.function is None}
            ours = [call for call in reply.tool_calls if call.name not in bare or call.incomplete is not None]
            ours = [] if request.passthrough else ours  # A gateway's caller answers every call itself.
            fields: dict[str, Any] = {"unfinished": self._span if ours else None}
            if fields["unfinished"] == self._loaded.head.fields.get("unfinished"):
                fields = {}
            if self._fitting:
                fields |= fitting_fields(self._fitting, self._loaded.head.fields)
            self._loaded, new = await append(self._shelf, self._loaded, [*new, reply.message], fields), []
            if not ours:
                if self._conduct.extractor and not reply.tool_calls and (at := request.question()) >= 0:
                    answered = replace(request, messages=[reply.message])
                    self._conduct.extractor.start(answered, request.messages[at].text, reply.text)
                return reply
            inside = enclosing.set((*enclosing.get(), request))
            try:
                await self._conduct.toolbox.run(ours, request.tools, self._store_result)
            finally:
                enclosing.reset(inside)
            if len(ours) < len(reply.tool_calls):  # The caller answers the others, and only those.
                parts = [part for part in reply.message.parts if not (isinstance(part, ToolCall) and part in ours)]
                return replace(reply, message=reply.message.with_parts(parts))
            # A switch, by a tool or from elsewhere, takes effect at the next step.
            now = await self._shelf.read(self._loaded.head.id)
            if now and now.head.epoch == self._loaded.head.epoch and len(now.messages) == len(self._loaded.messages):
                self._loaded = now
        raise SessionError(
            f"The model was still calling tools after {max_steps} steps. Raise max_steps, or send again to go on."
        )

    async def _step(self, request: Request) -> Reply:
        self._fitting = None
        try:
            reply = await step(self._router, request, self._sink, self._make_fitting, self._conduct.counter)
        except Error:
            # The summary is paid for. It covers only stored messages, so it holds whatever is sent next.
            if self._fitting and 0 < self._fitting.summary.upto <= len(self._loaded.messages):
                await self._shelf.store.update(
                    self._loaded.head.id, {"summary": msgspec.to_builtins(self._fitting.summary)}
                )
            raise
        self._total = merge_replies(self._total, reply)
        return self._total

    async def _make_fitting(self, request: Request) -> WindowManager:
        self._fitting = fitting_for(self._router, request, self._loaded.head.fields, self._loaded.index)
        if extractor := self._conduct.extractor:
            state = self._fitting.state
            memories = await recall_memories(self._router, extractor.memories, request, state.memories)
            self._fitting.state = replace(state, memories=memories)
        return self._fitting

    async def _store_result(self, result: ToolResult) -> None:
        self._loaded = await append(self._shelf, self._loaded, [Message("tool", (result,))], {})
        if self._sink:
            await self._sink.send([result])
