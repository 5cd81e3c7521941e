"""A conversation that is stored whole, and shown to each model as that model can take it."""

import os
from collections.abc import Mapping
from typing import Any, Unpack

from msgspec import Struct
from msgspec.structs import replace

from segue.agent import metadata as notes
from segue.agent.repository import SessionRepository, SessionSnapshot
from segue.agent.step import fits, with_defaults
from segue.agent.summaries import summarise
from segue.agent.turn import AgentSettings, Turn, append, begin, fitting_fields, fitting_for
from segue.core import bridge, tokens
from segue.core.bridge import sync
from segue.core.errors import ConfigError, InputError, SessionError
from segue.core.events import Sink
from segue.core.inputs import Input, to_storable_messages
from segue.core.json import Json
from segue.core.messages import Message
from segue.core.passthrough import Passthrough
from segue.core.replies import Change, Reply
from segue.core.requests import Options, Request, build_request, validate_options
from segue.core.streams import AsyncStream, Stream
from segue.handoff import build_view
from segue.handoff.recall.index import Index
from segue.handoff.window.planner import CannotFitError
from segue.routing.router import Router
from segue.routing.targets import Target
from segue.storage import Head


class Context(Struct, frozen=True):
    """How a session fills its model's window, in tokens."""

    model: str
    window: int | None
    parts: dict[str, int]
    """`system`, `tools`, `summary`, `recalled` and `messages`."""
    messages: int
    left_out: int
    """How many of the stored `messages` are not in view."""


class Session:
    """Get one from `Client.session`. Opening it does no I/O; it is stored from its first message or switch."""

    def __init__(
        self,
        router: Router,
        shelf: SessionRepository,
        id: str | None,
        options: Options,
        conduct: AgentSettings,
        metadata: Json | None = None,
    ) -> None:
        if id is not None and not (isinstance(id, str) and 0 < len(id) <= 500):
            raise InputError("A session's id must be text of 1 to 500 characters.")
        if not isinstance(metadata, Mapping | None):
            raise InputError("A session's metadata must be a dict.")
        self.id = id or os.urandom(6).hex()
        self._router, self._shelf, self._conduct = router, shelf, conduct
        self._options = options.copy()
        self._first_model = self._options.pop("model", None)
        self._metadata = metadata
        if conduct.extractor and (not options.get("user") or options.get("fit") is False):
            raise InputError("memory=True needs a `user`, and does not go with fit=False.")

    def __repr__(self) -> str:
        return f"Session({self.id!r})"

    def _given(self) -> Json:
        """The fields that this handle was opened with."""
        fields = {"model": self._first_model, "system": self._options.get("system")}
        return fields | notes.to_fields(self._metadata or {})

    def _owned(self, head: Head) -> None:
        if (user := self._options.get("user")) is not None and head.user != user:
            raise SessionError(f"The session {self.id} does not belong to the user {user}.")

    async def _read(self) -> SessionSnapshot:
        """The session as it is, or as it would begin."""
        if loaded := await self._shelf.read(self.id):
            self._owned(loaded.head)
            return loaded
        return SessionSnapshot(
            Head(id=self.id, epoch="", user=self._options.get("user"), fields=self._given()), [], Index()
        )

    async def _open(self) -> SessionSnapshot:
        """The session as it is stored, with a system prompt or metadata that it was opened with."""
        loaded = await self._read()
        if not loaded.head.epoch:
            await self._shelf.store.create(self.id, loaded.head.user, loaded.head.fields)
        elif changed := {
            k: v for k, v in self._given().items() if k != "model" and v not in (None, loaded.head.fields.get(k))
        }:
            await self._shelf.store.update(self.id, changed)
        else:
            return self._settled(loaded)
        return self._settled(await self._read())

    def _settled(self, loaded: SessionSnapshot) -> SessionSnapshot:
        # From here on the stored metadata counts, so that opening does not undo a later assignment.
        self._metadata = None
        return loaded

    def _request(self, head: Head, fields: Json, messages: list[Message], given: Options) -> Request:
        stored: Any = {"model": fields.get("model"), "system": fields.get("system"), "user": head.user}
        options: Any = {name: value for name, value in stored.items() if value} | self._options | given
        if style := notes.from_fields(fields).get("style"):
            options["system"] = f"{options.get('system', '')}\n\nStyle: {style}".strip()
        return replace(build_request((), options, self.id), messages=messages)

    async def turn(
        self,
        new: list[Message],
        options: Options,
        sink: Sink | None,
        passthrough: Passthrough | None = None,
        schema: Json | None = None,
    ) -> Reply:
        """What `send` and `stream` both do, with checked options."""
        async with self._shelf.turn(self.id):
            loaded = await self._open()
            if options.get("user", loaded.head.user) != loaded.head.user and loaded.head.user is not None:
                raise SessionError(f"The session {self.id} does not belong to the user {options['user']}.")

            def request_for(fields: Json, messages: list[Message]) -> Request:
                request = self._request(loaded.head, fields, messages, options)
                return replace(request, passthrough=passthrough, schema=schema or request.schema)

            turn = Turn(self._router, self._shelf, loaded, request_for, self._conduct, sink)
            return await turn.run(new)

    async def asend(self, messages: Input = (), **options: Unpack[Options]) -> Reply:
        """Send a message, its parts, or tool results, and run tools until the model answers.

        The reply's usage, cost and attempts are those of the whole turn. Options hold for this turn only.
        """
        return await self.turn(to_storable_messages(messages), validate_options(options), None)

    send = sync(asend)

    def astream(self, messages: Input = (), **options: Unpack[Options]) -> AsyncStream:
        """As `asend`, with the events of every step, tool calls and results among them."""
        new, given = to_storable_messages(messages), validate_options(options)
        return AsyncStream(lambda sink: self.turn(new, given, sink))

    def stream(self, messages: Input = (), **options: Unpack[Options]) -> Stream:
        """As `send`, with the events of every step, tool calls and results among them."""
        new, given = to_storable_messages(messages), validate_options(options)
        return Stream(lambda sink: self.turn(new, given, sink))

    async def _aimed(self, loaded: SessionSnapshot, model: str | None) -> tuple[Request, Target]:
        """The request that the history makes for a model, and the target that it would go to first."""
        request = self._request(loaded.head, loaded.head.fields, loaded.messages, {"model": model} if model else {})
        plan = await self._router.peek(request)
        await plan.first.prepare()
        return with_defaults(request, plan), plan.first

    async def apreview(self, model: str) -> list[Change]:
        """What a move to `model` would change in the view of this conversation. Nothing is sent."""
        if not (isinstance(model, str) and model):
            raise InputError(f"Name a model or a route to move to, not {model!r}.")
        loaded = await self._read()
        request, target = await self._aimed(loaded, model)
        changes: list[Change] = []
        try:
            await target.ready()
        except ConfigError as problem:
            changes.append(Change("config", str(problem)))
        try:
            if fits(request):
                fitted = fitting_for(self._router, request, loaded.head.fields).fitted(target.model)
                request, changes = replace(request, messages=fitted.messages), changes + fitted.changes
        except CannotFitError as problem:
            changes.append(Change("fit", problem.message))
        # The next message will be the user's, so the history's ending needs no repair.
        request = replace(request, messages=[*request.messages, Message.of("user", "…")])
        return changes + build_view(request, target.model).changes

    preview = sync(apreview)

    async def aswitch(self, model: str) -> list[Change]:
        """Go on with another model or route from the next step, and say what that changes. The history stays whole."""
        changes = await self.apreview(model)
        await self._open()
        await self._shelf.store.update(self.id, {"model": model})
        return changes

    switch = sync(aswitch)

    async def aadd(self, messages: Input) -> None:
        """Add messages to the history without calling a model."""
        new = to_storable_messages(messages)
        async with self._shelf.turn(self.id):
            await append(self._shelf, await self._open(), new, {"unfinished": None})

    add = sync(aadd)

    async def afork(self, id: str | None = None) -> "Session":
        """A new session that begins as a copy of this one."""
        loaded = await self._read()
        options = self._options | ({"model": loaded.head.fields.get("model")} if not loaded.head.epoch else {})
        fork = Session(self._router, self._shelf, id, options, self._conduct)
        await begin(self._shelf, fork.id, loaded.head.user, loaded.messages, loaded.head.fields)
        return fork

    fork = sync(afork)

    async def acompact(self) -> list[Change]:
        """Summarise the older turns now and take them out of the view. They stay stored, and can be recalled."""
        async with self._shelf.turn(self.id):
            loaded = await self._read()
            if not loaded.messages:
                return []
            request, target = await self._aimed(loaded, None)
            fitting = fitting_for(self._router, request, loaded.head.fields, loaded.index)
            if (fitted := fitting.fitted(target.model, compact=True)).left_out:
                await summarise(self._router, fitting, target, fitted.layout.cut, always=True)
            fitted = fitting.fitted(target.model, compact=True)
            fitting.state = replace(fitting.state, layout=fitted.layout)
            await append(self._shelf, loaded, [], fitting_fields(fitting, loaded.head.fields))
            return fitted.changes

    compact = sync(acompact)

    async def aclear(self) -> None:
        """Delete the messages and their summary. The model, the system prompt and your metadata stay."""
        async with self._shelf.turn(self.id):
            await self._read()
            derived = dict.fromkeys(("fit", "summary", "unfinished")) | notes.to_fields({"digest": None})
            await self._shelf.store.clear(self.id, derived)

    clear = sync(aclear)

    async def adelete(self) -> bool:
        """Delete the session, and say whether there was one."""
        async with self._shelf.turn(self.id):
            await self._read()
            return await self._shelf.store.delete(self.id)

    delete = sync(adelete)

    async def acontext(self) -> Context:
        """How the view fills the window of the session's model."""
        loaded = await self._read()
        request, target = await self._aimed(loaded, None)
        fitting = fitting_for(self._router, request, loaded.head.fields)
        fitted, anchor = fitting.fitted(target.model), fitting.anchor(target.model)
        parts = {
            "system": tokens.estimate_text(request.options.get("system") or ""),
            "tools": tokens.estimate_tools(request.tools),
            "summary": tokens.estimate_text(fitted.layout.note),
            "recalled": fitted.recalled,
        }
        parts["messages"] = max(fitted.tokens - sum(parts.values()), 0)
        scale = anchor.real(fitted.tokens) / max(fitted.tokens, 1)
        parts = {name: round(size * scale) for name, size in parts.items()}
        return Context(target.name, target.model.facts.window, parts, len(loaded.messages), fitted.left_out)

    context = sync(acontext)

    async def amessages(self) -> list[Message]:
        """The whole history, as it was said."""
        return list((await self._read()).messages)

    @property
    def messages(self) -> list[Message]:
        """The whole history, as it was said. In async code, await `amessages`."""
        return bridge.run(self.amessages())

    async def atokens(self) -> int:
        """The size of the whole history with its system prompt and tools, anchored on the last reported usage."""
        loaded = await self._read()
        request = self._request(loaded.head, loaded.head.fields, loaded.messages, {})
        anchor = fitting_for(self._router, request, loaded.head.fields).state.anchor
        return anchor.real(tokens.estimate_request(request))

    @property
    def tokens(self) -> int:
        """The size of the whole history. In async code, await `atokens`."""
        return bridge.run(self.atokens())

    @property
    def model(self) -> str | None:
        """The model or route that the next turn asks for. None stands for the `main` purpose."""
        return bridge.run(self._read()).head.fields.get("model")

    async def ametadata(self, changes: Mapping[str, Any] | None = None) -> Json:
        """The metadata, after storing `changes`. A value of None deletes its key."""
        if changes:
            await self._open()
            await self._shelf.store.update(self.id, notes.to_fields(dict(changes)))
        return notes.from_fields((await self._read()).head.fields) | (self._metadata or {})

    @property
    def metadata(self) -> notes.Metadata:
        """Your own JSON values, stored with the session. `style` joins the system prompt; `digest` is Segue's."""
        return notes.Metadata(bridge.run(self.ametadata()), lambda changes: bridge.run(self.ametadata(changes)))
