"""A chat call as a job for the attempt loop: view, encode, send, decode, reply."""

import functools
import logging
from collections.abc import Sequence

from msgspec.structs import replace

from segue.calls.attempts import ActiveAttempt
from segue.calls.exchange import MALFORMED, Reader, exchange
from segue.calls.operations.continuation import Continuation
from segue.catalog.facts import Model
from segue.core import tokens
from segue.core.errors import BadRequestError, ContextOverflowError, Error, InputError, ProviderError, StreamError
from segue.core.events import Event, Restart, Sink, TextDelta
from segue.core.json import dumps
from segue.core.messages import Audio, Image, Message, Origin, Reasoning, Text, ToolCall
from segue.core.passthrough import ReplyPassthrough
from segue.core.replies import Attempt, Change, Reply, Usage
from segue.core.requests import Request
from segue.core.views import View
from segue.handoff import build_view, digest_view
from segue.handoff.repairs.parts import DISOWNED
from segue.handoff.window.manager import WindowManager
from segue.handoff.window.planner import CannotFitError
from segue.handoff.window.render import FittedHistory
from segue.routing.routes import Plan, last_origin
from segue.routing.rules import media_in
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools
from segue.wire import ReplyBuilder
from segue.wire.errors import blames_signature, find_window

log = logging.getLogger("segue")

_REFITS = 10
"""Each at most 0.75 of the last, so together they reach down past a twentieth."""
_RESUMES = 20
_UNKNOWN_OUTPUT = 32_000
_TOOL_PROMPT = 700
"""Tokens that some providers add when any tool is offered."""


class ChatJob:
    """Each attempt gets its own view, so a failover to another vendor is a full handoff."""

    def __init__(
        self,
        pools: ConnectionPools,
        plan: Plan,
        request: Request,
        sink: Sink | None,
        fitting: WindowManager | None,
        then: Sequence[Message] = (),
    ) -> None:
        self._pools, self._plan, self._fitting, self._then = pools, plan, fitting, then
        self.request, self.sink = request, sink
        self._sent: dict[Target, tuple[Model, View]] = {}
        self._unsigned: dict[Target, Model] = {}
        self._refits = 0
        self._shown = False
        """The consumer has had events from the latest attempt."""
        self._said: list[str] = []
        """The text that the consumer has had."""
        self._continuation: Continuation | None = None

    def lacks(self, target: Target) -> str:
        facts, media = target.model.facts, media_in(self.request.messages)
        if (Image in media and not facts.vision) or (Audio in media and not facts.audio):
            return "media"
        if self.request.tools and facts.tools == "none":
            return "tools"
        window = facts.max_input or facts.window
        return "window" if window and not self._fitting and self.tokens(target)[0] > window else ""

    def tokens(self, target: Target) -> tuple[int, int]:
        request = self.request
        size = tokens.estimate_request(request)
        output = request.options.get("max_tokens") or self._plan.targets[target].get("max_tokens") or 0
        return min(size, self._fitting.limit(target.model)) if self._fitting else size, output

    def quote(self, target: Target) -> float | None:
        facts, (input, asked) = target.model.facts, self.tokens(target)
        most = facts.max_output or facts.window or asked or _UNKNOWN_OUTPUT
        # The estimate may be low, and all of the input may be written to the cache.
        input = input * 5 // 4 + (_TOOL_PROMPT if self.request.tools else 0)
        return facts.price.most(input, min(asked or most, most)) if facts.price else None

    def view(self, target: Target) -> View:
        """The request as a target would get it now."""
        request, model = self.request, target.model
        fitted = self._fitting and self._fitting.fitted(model)
        messages = fitted.messages if fitted else request.messages
        if self._then or self._continuation:
            messages = [*messages, *self._then, *(self._continuation.messages() if self._continuation else ())]
        options = self._plan.targets[target] | request.options
        # A gateway's caller cannot mark the prompt for the cache of another format's model.
        foreign = request.passthrough is not None and request.passthrough.api != model.api
        if request.session is not None or (foreign and (request.tools or len(messages) > 2)):
            options.setdefault("cache", True)
        view = build_view(replace(request, messages=messages, options=options), self._unsigned.get(target, model))
        if fitted:
            view.changes = fitted.changes + view.changes
        if target in self._unsigned:
            view.note("reasoning", "sent again without signed reasoning, which the provider had refused")
        return view

    async def run(self, attempt: ActiveAttempt) -> Reply:
        target, record = attempt.target, attempt.record
        model, format = target.model, target.format
        stream = self.sink is not None or model.facts.stream_only
        try:
            data = dumps(body := format.body(view := self.view(target), model, stream))
        except Error:
            raise
        except MALFORMED as problem:  # A tool's schema and a gateway caller's raw fields can be any JSON.
            raise InputError(
                f"The request cannot be put as {format.name}: {type(problem).__name__}: {problem}"
            ) from problem
        self._sent[target] = (model, view)
        if target in self._plan.fallbacks:
            view.note("fallback", f"{target.name} stood in as a fallback of {self._plan.route}")
        if self._continuation:
            view.note("continue", "carried on from where a broken stream stopped")
        record.changes = (*self._plan.changes, *view.changes)
        origin = last_origin(self.request)
        record.handoff = origin is not None and (origin.provider, origin.model) != (model.provider, model.id)
        if self._fitting and (fitted := self._fitting.fitted(model)).compacted:
            record.compacted = True
            _log_compaction(self.request, fitted, target.name)
        url = format.url(target.base_url, model.id, stream)
        draft = ReplyBuilder(model.facts, view.offered, target.provider.errors, view.emulated or format.leaks_calls)
        origin = Origin(
            model.provider,
            model.id,
            model.account,
            model.api,
            digest_view(view, model),
            self._plan.route,
            target.label,
            record.time,
        )
        attempt.headers = view.headers
        draft.emits_parts = hasattr(self.sink, "watch")
        emit = functools.partial(self._emit, (origin, record, draft))
        reader = Reader(attempt, draft, stream, emit if self.sink else None)
        billed, spent = True, Usage()
        try:
            for _ in range(_RESUMES):
                try:
                    await exchange(self._pools, attempt, url, data, reader)
                except StreamError:
                    if draft.stop is None:  # Otherwise only the end of the connection is missing.
                        raise
                if not draft.resume:
                    break
                # Gemini pauses a long generation, and bills each request that takes it up again.
                data, spent = dumps(body := body | draft.resume), spent + (draft.usage or Usage())
                draft.resume = draft.stop = draft.usage = None
            parts = draft.build()
        except ProviderError:
            billed = record.first_output is not None or draft.usage is not None
            raise
        finally:
            if billed:
                _book(attempt, view, draft, spent)
        own = view.passthrough and view.passthrough.api == model.api and draft.final_payload
        if self.sink:
            await emit(draft.events, last=True)
        if self._continuation:
            parts = self._continuation.joined(parts)
        reply: Reply = Reply(
            message=Message("assistant", parts, origin),
            model=target.name,
            stop=draft.stop or "other",
            raw_stop=draft.raw_stop,
            passthrough=ReplyPassthrough(draft.final_payload) if own else None,
            usage=record.usage,
            changes=(*record.changes, *_truncation(view, record.usage)),
        )
        if self._fitting and not self._then:
            self._fitting.answered(model, reply)
        return reply

    async def _emit(
        self, source: tuple[Origin, Attempt, ReplyBuilder], events: list[Event], last: bool = False
    ) -> None:
        assert self.sink is not None
        if not self._shown and source[2].emits_parts:
            self.sink.watch(*source)  # type: ignore[attr-defined]
        if self._continuation:
            events = self._continuation.trimmed(events, last)
        if events:
            self._shown = True
            self._said += [event.text for event in events if type(event) is TextDelta]
            await self.sink.send(events)

    async def mend(self, target: Target, error: ProviderError) -> bool:
        if self._shown:
            await self._after_break(error)
        if isinstance(error, ContextOverflowError) and not isinstance(error, CannotFitError) and self._refits < _REFITS:
            self._refits += 1
            try:
                return self._make_room(target, error)
            except (
                CannotFitError
            ):  # The next attempt says so before it sends anything, and makes way for a larger model.
                return True
        if isinstance(error, BadRequestError) and blames_signature(error) and target not in self._unsigned:
            # The one repair of a bad request: as another account, nothing signed is the model's own.
            self._unsigned[target] = replace(target.model, account=DISOWNED + target.model.account)
            return any(getattr(part, "native", None) for m in self._sent[target][1].messages for part in m.parts)
        return False

    def _make_room(self, target: Target, error: ProviderError) -> bool:
        """Learn the real window, and say whether the next view is a smaller one."""
        before, sent = self._sent[target]
        if window := find_window(error):
            target.learn_window(window)
        if (self.view(target).options.get("max_tokens") or 0) < (
            sent.options.get("max_tokens") or 0
        ) and not self._fitting:
            return bool(window and self.tokens(target)[0] < window)
        return bool(self._fitting and self._fitting.refused(before, target.model, window is not None))

    async def _after_break(self, error: ProviderError) -> None:
        """Output has reached the consumer, so another attempt is never spliced on without a word."""
        assert self.sink is not None
        said, policy = (
            "".join(self._said),
            (self._plan.targets[self._plan.first] | self.request.options).get("on_break"),
        )
        self._shown = False
        if policy == "continue" and said:
            self._continuation = Continuation(said)
        elif policy == "fail" or (said and not self.sink.retractable):
            broken = error if isinstance(error, StreamError) else StreamError(error.message, status=error.status)
            broken.model, broken.partial = error.model, said
            raise broken
        elif policy != "continue" or self.sink.retractable:
            self._said, self._continuation = [], None
            await self.sink.send([Restart(error.message)])
        if isinstance(error, StreamError):
            error.partial = said

    @property
    def partial(self) -> str:
        """The text that the consumer holds."""
        return "".join(self._said)


def _log_compaction(request: Request, fitted: FittedHistory, model: str) -> None:
    if log.isEnabledFor(logging.INFO):
        counts = {
            "messages_before": len(request.messages),
            "tokens_before": tokens.estimate_request(request),
            "messages_after": len(fitted.messages),
            "tokens_after": fitted.tokens,
        }
        fields = {"event": "compaction", "model": model, "session": request.session} | counts
        log.info("Fitted %d messages (%d tokens) as %d (%d) for %s.", *counts.values(), model, extra={"segue": fields})


def _book(attempt: ActiveAttempt, view: View, draft: ReplyBuilder, spent: Usage) -> None:
    """Put usage and cost on the record. What the provider has not counted is estimated, and marked so."""
    usage, record, price = draft.usage, attempt.record, attempt.target.model.facts.price
    if usage is None or draft.stop is None:
        known = usage or Usage()
        output = max(known.output, tokens.estimate_text(draft.text_so_far(Text, Reasoning, ToolCall)))
        usage = replace(known, input=known.input or view.tokens, output=output, estimated=True)
    record.usage = usage + spent if spent.input else usage
    if draft.cost is not None:
        record.cost = draft.cost
    else:
        billed = record.usage + draft.uncounted if draft.uncounted else record.usage
        record.cost = price.cost(billed, record.time, draft.hour_writes) if price else None


def _truncation(view: View, usage: Usage) -> tuple[Change, ...]:
    """Some servers cut a long prompt and answer as if nothing had happened."""
    if 500 < usage.input < view.tokens / 3 and not usage.estimated:
        # Only text is sure to be counted: pictures and reasoning may rightly cost far less than their estimate.
        text = sum([_text_tokens(message) for message in view.messages])
        if usage.input * 3 < text:
            return (
                Change(
                    "truncated",
                    f"the server counted {usage.input} of about {text} input tokens, and may have cut the prompt",
                ),
            )
    return ()


def _text_tokens(message: Message) -> int:
    return tokens.estimate_text(message.text)
