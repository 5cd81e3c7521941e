"""A conversation that is stored whole, and shown to each model as that model can take it."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from msgspec.structs import replace

from segue.agent.inspection import ContextUsage, create_next_manager, measure_context, preview_changes
from segue.agent.metadata import Metadata
from segue.agent.repository import SessionRepository, SessionSnapshot
from segue.agent.settings import TurnSettings
from segue.agent.state import SessionState, encode_changes, encode_state
from segue.agent.turn import Turn, TurnInput, apply_window, build_session_request
from segue.calls.execute import new_context
from segue.calls.operations.chat.summaries import extend_summary
from segue.calls.operations.chat.window import fit_history
from segue.calls.runtime import Runtime
from segue.core import bridge, tokens
from segue.core.bridge import sync
from segue.core.copies import copy_json, copy_messages
from segue.core.errors import InputError, SessionError
from segue.core.events import Sink
from segue.core.inputs import Input, read_input, to_storable_messages
from segue.core.json import Json
from segue.core.messages import Message
from segue.core.offload import MANY_ITEMS, offload_if
from segue.core.options import Options, validate_options
from segue.core.records import Change
from segue.core.replies import Reply
from segue.core.requests import Request
from segue.core.streams import AsyncStream, Stream
from segue.handoff.window import Summary, WindowState
from segue.storage import Head

_MAX_ID_LENGTH = 500


class Session:
    """A stored conversation. Get one from `Client.session`.

    Opening it does no I/O; it is stored from its first message or switch. Each method has an async twin with an `a` in
    front. All of them raise `StoreError` if the store fails, and `SessionError` if the session is another user's.

    Example:
        session = client.session("ada-1", model="anthropic/claude-sonnet-5-6")
        session.send("My order number is 4711.")
        session.switch("deepseek/deepseek-v4-pro")
        print(session.send("What was my order number?").text)
    """

    def __init__(
        self,
        runtime: Runtime,
        repository: SessionRepository,
        id: str | None,
        options: Options,
        settings: TurnSettings,
        metadata: Json | None = None,
    ) -> None:
        if id is not None and not (isinstance(id, str) and 0 < len(id) <= _MAX_ID_LENGTH):
            raise InputError(f"A session's id must be text of 1 to {_MAX_ID_LENGTH} characters.")
        if not isinstance(metadata, Mapping | None):
            raise InputError("A session's metadata must be a dict.")
        if settings.extractor and (not options.get("user") or options.get("fit") is False):
            raise InputError("memory=True needs a `user`, and does not go with fit=False.")
        self.id = id or os.urandom(6).hex()
        self._runtime = runtime
        self._repository = repository
        self._settings = settings
        self._options = options.copy()
        self._first_model = self._options.pop("model", None)
        self._unstored_metadata = SessionState().with_metadata(metadata).metadata if metadata else {}

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    async def asend(self, messages: Input = (), **options: Unpack[Options]) -> Reply:
        """Send a message, and run tools until the model answers.

        Args:
            messages: Text, parts, messages, or the results of tool calls. With none, the model just goes on.
            **options: As for `Client.chat`. They hold for this turn only.

        Returns:
            The last reply, with the usage, cost and attempts of the whole turn.

        Raises:
            SessionError: The session stayed busy, or the model was still calling tools after `max_steps`.
            Error: As for `Client.chat`.

        Example:
            reply = session.send(["What does this show?", segue.attach("chart.png")])
        """
        new = await read_input(messages, to_storable_messages)
        return await self.run_turn(TurnInput(new, validate_options(options)), None)

    send = sync(asend)

    def astream(self, messages: Input = (), **options: Unpack[Options]) -> AsyncStream:
        """Act as `asend`, and yield the events of every step as they come, tool calls and results among them."""
        input = TurnInput(to_storable_messages(messages), validate_options(options))
        return AsyncStream(lambda sink: self.run_turn(input, sink))

    def stream(self, messages: Input = (), **options: Unpack[Options]) -> Stream:
        """Act as `send`, and yield the events of every step as they come, tool calls and results among them."""
        input = TurnInput(to_storable_messages(messages), validate_options(options))
        return Stream(lambda sink: self.run_turn(input, sink))

    async def run_turn(self, input: TurnInput, sink: Sink | None) -> Reply:
        """Take one turn from input that is already validated. `send` and `stream` are the ways in for users."""
        async with self._repository.locks.hold(self.id):
            snapshot = await self._ensure_stored()
            owner = snapshot.head.user
            if owner is not None and input.options.get("user", owner) != owner:
                raise SessionError(f"The session {self.id} does not belong to the user {input.options['user']}.")
            input = replace(input, options=self._options | input.options)
            return await Turn(self._runtime, self._repository, snapshot, self._settings, input, sink).run()

    async def apreview(self, model: str) -> list[Change]:
        """List what a move to a model or route would change in the view of this conversation. Nothing is sent.

        Raises:
            ConfigError: There is no such model or route.
        """
        if not (isinstance(model, str) and model):
            raise InputError(f"Name a model or a route to move to, not {model!r}.")
        snapshot = await self._read()
        return await preview_changes(self._runtime, snapshot, self._build_request(snapshot, {"model": model}))

    preview = sync(apreview)

    async def aswitch(self, model: str) -> list[Change]:
        """Go on with another model or route from the next step, and list what that changes. The history stays whole.

        Raises:
            ConfigError: There is no such model or route.

        Example:
            for change in session.switch("deepseek/deepseek-v4-pro"):
                print(change)
        """
        changes = await self.apreview(model)
        snapshot = await self._ensure_stored()
        await self._repository.update(snapshot, replace(snapshot.state, model=model))
        return changes

    switch = sync(aswitch)

    async def aadd(self, messages: Input) -> None:
        """Add messages to the history without calling a model."""
        new = await read_input(messages, to_storable_messages)
        async with self._repository.locks.hold(self.id):
            snapshot = await self._ensure_stored()
            await self._repository.append(snapshot, new, replace(snapshot.state, unfinished=None))

    add = sync(aadd)

    async def afork(self, id: str | None = None) -> "Session":
        """Store a new session that begins as a copy of this one, and return it.

        Raises:
            SessionError: There is already a session with this id.
        """
        snapshot = await self._read()
        fork = Session(self._runtime, self._repository, id, self._options, self._settings)
        head = snapshot.head
        await self._repository.create_with_history(fork.id, head.user, snapshot.messages, head.fields)
        return fork

    fork = sync(afork)

    async def acompact(self) -> list[Change]:
        """Summarise the older turns now, and take them out of the view. They stay stored, and can be recalled."""
        async with self._repository.locks.hold(self.id):
            snapshot = await self._read()
            if not snapshot.messages:
                return []
            request = self._build_request(snapshot)
            window_manager, target = await create_next_manager(self._runtime, snapshot, request, snapshot.cache)
            fitted = await fit_history(window_manager, target.model, compact=True)
            if fitted.left_out:
                context = new_context(self._runtime, request)
                await extend_summary(window_manager, fitted.layout.cut, target, context, always=True)
                fitted = await fit_history(window_manager, target.model, compact=True)
            window_manager.session_window.state = replace(window_manager.session_window.state, layout=fitted.layout)
            await self._repository.append(snapshot, [], apply_window(snapshot.state, window_manager.session_window))
            return fitted.changes

    compact = sync(acompact)

    async def aclear(self) -> None:
        """Delete the messages and their summary. The model, the system prompt and your metadata stay."""
        async with self._repository.locks.hold(self.id):
            state = (await self._read()).state
            cleared = replace(state, window_state=WindowState(), summary=Summary(), unfinished=None)
            cleared = cleared.with_metadata({"digest": None})
            await self._repository.store.clear(self.id, encode_changes(cleared, state))

    clear = sync(aclear)

    async def adelete(self) -> bool:
        """Delete the session, and tell whether there was one."""
        async with self._repository.locks.hold(self.id):
            await self._read()  # This checks the owner.
            return await self._repository.store.delete(self.id)

    delete = sync(adelete)

    async def acontext(self) -> ContextUsage:
        """Tell how the view fills the window of the session's model."""
        snapshot = await self._read()
        return await measure_context(self._runtime, snapshot, self._build_request(snapshot))

    context = sync(acontext)

    async def amessages(self) -> list[Message]:
        """Read a copy of the whole history, as it was said. Changing it changes nothing that is stored or sent."""
        history = (await self._read()).messages
        return await offload_if(len(history) > MANY_ITEMS, copy_messages, history)

    @property
    def messages(self) -> list[Message]:
        """A copy of the whole history, as it was said. In async code, await `amessages`."""
        return bridge.run(self.amessages())

    async def atokens(self) -> int:
        """Estimate the tokens of the history, the system prompt and the tools, corrected by the last real count."""
        snapshot = await self._read()
        is_long = len(snapshot.messages) > MANY_ITEMS
        estimate = await offload_if(is_long, tokens.estimate_request, self._build_request(snapshot))
        return snapshot.state.window_state.calibration.to_real(estimate)

    @property
    def tokens(self) -> int:
        """The tokens of the whole history. In async code, await `atokens`."""
        return bridge.run(self.atokens())

    @property
    def model(self) -> str | None:
        """The model or route that the next turn asks for. None stands for the `main` purpose."""
        return bridge.run(self._read()).state.model

    async def ametadata(self, changes: Mapping[str, Any] | None = None) -> Json:
        """Store changes to the metadata, if any are given, and return all of it. A value of None deletes its key."""
        if changes:
            snapshot = await self._ensure_stored()
            await self._repository.update(snapshot, snapshot.state.with_metadata(changes))
        metadata: Json = copy_json((await self._read()).state.metadata | self._unstored_metadata)
        return metadata

    @property
    def metadata(self) -> Metadata:
        """Your own JSON values, stored with the session. `style` joins the system prompt, and `digest` is Segue's."""
        return Metadata(bridge.run(self.ametadata()), lambda changes: bridge.run(self.ametadata(changes)))

    def _build_request(self, snapshot: SessionSnapshot, options: Options | None = None) -> Request:
        return build_session_request(snapshot, snapshot.messages, self._options | (options or {}))

    async def _read(self) -> SessionSnapshot:
        """Read the session as it is stored, or else make it up as it would begin."""
        user = self._options.get("user")
        snapshot = await self._repository.read(self.id)
        if snapshot is None:
            state = SessionState(
                model=self._first_model, system=self._options.get("system"), metadata=self._unstored_metadata
            )
            return SessionSnapshot(Head(id=self.id, epoch="", user=user, fields=encode_state(state)), state, [])
        if user is not None and snapshot.head.user != user:
            raise SessionError(f"The session {self.id} does not belong to the user {user}.")
        return snapshot

    async def _ensure_stored(self) -> SessionSnapshot:
        """Store the session if it is new, or else the system prompt and metadata that it was opened with. Read it."""
        snapshot = await self._read()
        if not snapshot.is_stored:
            await self._repository.store.create(self.id, snapshot.head.user, snapshot.head.fields)
            snapshot = await self._read()
        elif await self._repository.update(snapshot, self._apply_given(snapshot.state)):
            snapshot = await self._read()
        self._unstored_metadata = {}  # From here on the stored metadata counts, or this would undo later assignments.
        return snapshot

    def _apply_given(self, state: SessionState) -> SessionState:
        changed = {key: value for key, value in self._unstored_metadata.items() if value != state.metadata.get(key)}
        if changed:
            state = state.with_metadata(changed)
        return replace(state, system=self._options.get("system", state.system))
