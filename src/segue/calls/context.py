"""All that a call needs beside its request."""

import abc
import os
from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from segue.calls.runtime import Runtime
from segue.calls.snapshot import ConfigSnapshot
from segue.config.settings import Budget
from segue.core.events import Event, Sink
from segue.core.messages import Message, Origin
from segue.core.options import Options
from segue.core.records import Attempt
from segue.core.requests import BaseRequest, Request, ResultT
from segue.handoff.window import SessionWindow
from segue.routing.meters import Meter
from segue.routing.plan import Plan
from segue.routing.targets import Target
from segue.wire import ReplyBuilder

_ID_BYTES = 12


class Payer(Struct, frozen=True):
    """Whom a call is charged to, and whose limits on spending it must keep beside those of the config."""

    attribution: Options
    """The `user`, `project`, `key` and `tags` that its records carry."""
    session: str | None
    budgets: Sequence[Budget]
    meters: Sequence[Meter]


class FormatSink(abc.ABC):
    """A sink that writes the reply in an API format of its own, and so needs more than an ordinary `Sink` gets.

    It is told which attempt is answering. Beside the usual events it also gets every finished part, except tool calls.
    """

    retractable: bool

    @abc.abstractmethod
    def begin_attempt(self, origin: Origin, record: Attempt, builder: ReplyBuilder) -> None:
        """Learn that the events which follow are those of this attempt."""

    @abc.abstractmethod
    async def send(self, events: list[Event]) -> None:
        """Take a batch of events."""


class Execute(Protocol):
    """The signature of `execute`."""

    async def __call__(self, request: BaseRequest[ResultT], context: "CallContext") -> ResultT:
        """Make a call."""


class CallContext(Struct, frozen=True, kw_only=True):
    """One call's id, payer, limits and listener, and the client's resources. Get one from `execute.new_context`."""

    id: str
    """The call's id, which its result, records, logs and traces carry."""
    payer: Payer
    max_attempts: int
    """How many attempts one answer may take."""
    max_seconds: float
    """How long one answer may take, with its retries and waits. It does not cut a stream that is making progress."""
    sink: Sink | None = None
    """Where the events go, if the call is streamed."""
    format_sink: FormatSink | None = None
    """The caller's sink again, if it is a `FormatSink`. It is kept apart so that `sink` can be wrapped."""
    session_window: SessionWindow | None = None
    """How the history was fitted so far, if the call is a step of a session."""
    parent_target: Target | None = None
    """The target of the call that this one works for. Its provider does the work, unless the config names a model."""
    plan: Plan | None = None
    """A plan to follow, in place of the one that the router would make for the request."""
    may_classify: bool = True
    """Whether a route's rules may ask the classifier."""
    runtime: Runtime
    snapshot: ConfigSnapshot
    execute: Execute
    """The way in for side calls. Operations are below `execute`, so they are handed it and do not import it."""

    def for_side_call(self, parent_target: Target | None = None, max_attempts: int | None = None) -> "CallContext":
        """Make the context for work that is done for this call: a new id, the same payer, and no events."""
        return replace(
            self,
            id=new_call_id(),
            max_attempts=max_attempts or self.snapshot.config.retry.attempts,
            sink=None,
            format_sink=None,
            session_window=None,
            parent_target=parent_target,
            plan=None,
        )

    async def side_call(
        self,
        request: BaseRequest[ResultT],
        parent_target: Target | None = None,
        max_attempts: int | None = None,
        plan: Plan | None = None,
    ) -> ResultT:
        """Make a call that works for this one, such as a summary. It is a call of its own, with the same payer."""
        context = replace(self.for_side_call(parent_target, max_attempts), plan=plan)
        return await self.execute(self.with_payer(request), context)

    def with_payer(self, request: BaseRequest[ResultT]) -> BaseRequest[ResultT]:
        """Give a side call's request the payer's user and session, which a route may go by."""
        return replace(request, options=self.payer.attribution | request.options, session=self.payer.session)


def new_call_id() -> str:
    """Make an id that no other call has, in any process."""
    return os.urandom(_ID_BYTES).hex()


def side_request(purpose: str, system: str, text: str, max_tokens: int | None = None) -> Request:
    """Make the request for one of Segue's own small questions to a model."""
    options: Options = {"purpose": purpose, "system": system, "reasoning": "off", "cache": False, "fit": False}
    if max_tokens:
        options["max_tokens"] = max_tokens
    return Request([Message.of("user", text)], options=options)
