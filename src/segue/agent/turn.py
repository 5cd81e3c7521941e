"""One turn of a session: steps of the model and runs of its tools, each stored as it ends."""

from collections.abc import Sequence
from contextvars import ContextVar

from msgspec import Struct
from msgspec.structs import replace

from segue.agent.memory_recall import recall_memories
from segue.agent.repository import SessionRepository, SessionSnapshot
from segue.agent.settings import TurnSettings
from segue.agent.state import SessionState
from segue.calls.context import CallContext
from segue.calls.execute import execute, new_context
from segue.calls.runtime import Runtime
from segue.config.settings import Budget
from segue.core.errors import Error, InputError, SessionError
from segue.core.events import Sink
from segue.core.inputs import require_content
from segue.core.json import Json
from segue.core.messages import Message, ToolCall, ToolResult
from segue.core.options import Options
from segue.core.passthrough import Passthrough
from segue.core.replies import Reply, merge_replies
from segue.core.requests import Request, build_request
from segue.handoff.window import SessionWindow
from segue.telemetry import traces

enclosing_requests: ContextVar[tuple[Request, ...]] = ContextVar("segue_enclosing_requests", default=())
"""The requests of the turns whose tools the present code runs in, the outermost first.

It is a context variable because a user's tool stands between a turn and the sub-agent that the tool runs.
"""


class TurnInput(Struct, frozen=True):
    """What a turn begins with."""

    messages: list[Message]
    options: Options
    """Validated options, which hold for this turn only."""
    schema: Json | None = None
    """A JSON Schema for the answer, which the caller checks itself."""
    passthrough: Passthrough | None = None
    budgets: Sequence[Budget] = ()
    """The caller's own budgets."""
    runs_tools: bool = True
    """False where the caller answers every tool call itself, malformed ones too."""


def build_session_request(snapshot: SessionSnapshot, messages: list[Message], options: Options) -> Request:
    """Build the request for a session's next step. `options` come before the stored model, system prompt and user."""
    state = snapshot.state
    merged: Options = {}
    if state.model:
        merged["model"] = state.model
    if state.system:
        merged["system"] = state.system
    if snapshot.head.user:
        merged["user"] = snapshot.head.user
    merged |= options
    if style := state.metadata.get("style"):
        merged["system"] = f"{merged.get('system', '')}\n\nStyle: {style}".strip()
    return build_request(messages, merged, snapshot.head.id)


def apply_window(state: SessionState, session_window: SessionWindow) -> SessionState:
    """Put into a session's state what fitting has found."""
    digest = session_window.state.layout.digest
    if digest and digest != state.metadata.get("digest"):
        state = state.with_metadata({"digest": digest})
    return replace(state, window_state=session_window.state, summary=session_window.summary)


class Turn:
    """Calls the model and runs its tools until it answers. The session's lock must be held meanwhile.

    The user's messages are stored with the first reply, so a turn that fails before one leaves no trace.
    """

    def __init__(
        self,
        runtime: Runtime,
        repository: SessionRepository,
        snapshot: SessionSnapshot,
        settings: TurnSettings,
        input: TurnInput,
        sink: Sink | None,
    ) -> None:
        self._runtime = runtime
        self._repository = repository
        self._snapshot = snapshot
        self._settings = settings
        self._input = input
        self._sink = sink
        self._reply: Reply | None = None
        """The latest reply, with the usage, cost and attempts of all steps so far."""
        self._unstored = input.messages
        length = len(snapshot.messages)
        self._input_span = (length, length + len(input.messages))
        """The start and the end of the user's messages in the history."""

    async def run(self) -> Reply:
        """Run the turn, and return its last reply with the usage, cost and attempts of all its steps."""
        try:
            with traces.agent_span(self._settings.name, self._snapshot.head.id):
                if not self._resume_if_resent():
                    self._validate_input()
                for _ in range(self._settings.max_steps):
                    if reply := await self._step():
                        return reply
                raise SessionError(
                    f"The model was still calling tools after {self._settings.max_steps} steps. "
                    "Raise max_steps, or send again to go on."
                )
        except Error as error:
            if self._reply:
                error.attempts = self._reply.attempts + error.attempts
            raise

    def _resume_if_resent(self) -> bool:
        """If these very messages began a turn that broke off in its tool loop, go on with that turn."""
        unfinished = self._snapshot.state.unfinished
        if unfinished is None or not self._unstored or self._snapshot.messages[slice(*unfinished)] != self._unstored:
            return False
        self._input_span = unfinished
        self._unstored = []
        return True

    def _validate_input(self) -> None:
        history = self._snapshot.messages
        require_content(self._unstored or history)
        results = [part for message in self._unstored for part in message.parts if isinstance(part, ToolResult)]
        if not results:
            return
        call_ids = {call.id for message in (*history, *self._unstored) for call in message.tool_calls}
        for result in results:
            if result.call_id not in call_ids:
                raise InputError(f"No tool call in this session has the id {result.call_id!r}.")

    async def _step(self) -> Reply | None:
        """Call the model once, store its reply, and run its tools. Return a reply only if the turn is over."""
        request = self._build_request()
        snapshot = self._snapshot
        session_window = SessionWindow(
            snapshot.state.window_state, snapshot.state.summary, snapshot.cache, self._settings.counter
        )
        context = new_context(
            self._runtime, request, self._sink, budgets=self._input.budgets, session_window=session_window
        )
        reply = await self._call_model(request, context, session_window)

        calls_to_run = self._choose_calls_to_run(request, reply)
        state = replace(
            apply_window(snapshot.state, session_window), unfinished=self._input_span if calls_to_run else None
        )
        self._snapshot = await self._repository.append(snapshot, [*self._unstored, reply.message], state)
        self._unstored = []
        if not calls_to_run:
            if self._settings.extractor and not reply.tool_calls and request.find_last_user_position() >= 0:
                self._settings.extractor.start(request.text, reply.message, context)
            return reply

        await self._run_tools(calls_to_run, request)
        if len(calls_to_run) < len(reply.tool_calls):  # The caller answers the other calls, and sees only those.
            parts = [part for part in reply.message.parts if part not in calls_to_run]
            return replace(reply, message=reply.message.with_parts(parts))
        await self._reread_state()
        return None

    def _build_request(self) -> Request:
        messages = self._snapshot.messages + self._unstored
        request = build_session_request(self._snapshot, messages, self._input.options)
        return replace(request, schema=self._input.schema or request.schema, passthrough=self._input.passthrough)

    async def _call_model(self, request: Request, context: CallContext, session_window: SessionWindow) -> Reply:
        extractor = self._settings.extractor
        if extractor and request.options.get("fit") is not False:
            memories = await recall_memories(extractor.bank, request, context, session_window.state.memories)
            session_window.state = replace(session_window.state, memories=memories)
        try:
            reply = await execute(request, context)
        except Error:
            # Keep the summary, since it cost money. It stays valid if it covers only stored messages.
            if session_window.summary.message_count <= len(self._snapshot.messages):
                await self._repository.update(
                    self._snapshot, replace(self._snapshot.state, summary=session_window.summary)
                )
            raise
        self._reply = merge_replies(self._reply, reply)
        return self._reply

    def _choose_calls_to_run(self, request: Request, reply: Reply) -> list[ToolCall]:
        """Choose the calls that the session answers: all but the well-formed calls of tools that have no function."""
        if not self._input.runs_tools:
            return []
        callers_tools = {tool.name for tool in request.tools if tool.function is None}
        return [call for call in reply.tool_calls if call.name not in callers_tools or call.incomplete is not None]

    async def _run_tools(self, calls: list[ToolCall], request: Request) -> None:
        token = enclosing_requests.set((*enclosing_requests.get(), request))
        try:
            await self._settings.tool_runner.run(calls, request.tools, self._store_result)
        finally:
            enclosing_requests.reset(token)

    async def _store_result(self, result: ToolResult) -> None:
        self._snapshot = await self._repository.append(
            self._snapshot, [Message("tool", (result,))], self._snapshot.state
        )
        if self._sink:
            await self._sink.send([result])

    async def _reread_state(self) -> None:
        """Take in a switch of model, made by a tool or from elsewhere, so that it holds from the next step."""
        stored = await self._repository.read(self._snapshot.head.id)
        if stored is None or stored.head.epoch != self._snapshot.head.epoch:
            return  # The next append says that the session was changed.
        if len(stored.messages) == len(self._snapshot.messages):
            self._snapshot = stored
