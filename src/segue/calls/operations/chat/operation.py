"""The chat operation. Each attempt builds a view for its own target, so a failover to another vendor is a handoff."""

from collections.abc import Iterator

from msgspec.structs import replace

from segue.calls.attempt import ActiveAttempt
from segue.calls.context import CallContext
from segue.calls.operation import Operation
from segue.calls.operations.chat.needs import RequestNeeds
from segue.calls.operations.chat.output import OutputChecker
from segue.calls.operations.chat.sending import send_view
from segue.calls.operations.chat.stream_output import StreamOutput
from segue.calls.operations.chat.views import ViewMaker
from segue.calls.operations.chat.window import create_window_manager, prepare_window
from segue.calls.response_cache import compute_cache_key, replay_as_events
from segue.core.errors import BadRequestError, ContextOverflowError, Error, ProviderError
from segue.core.messages import Message
from segue.core.offload import MANY_ITEMS, offload_if
from segue.core.records import Change, Usage
from segue.core.replies import Reply
from segue.core.requests import Request
from segue.handoff.quoting import render_for_quoting
from segue.routing.affinity import find_last_origin
from segue.routing.plan import Plan
from segue.routing.targets import Target
from segue.wire.errors import blames_signature


class ChatOperation(Operation[Request, Reply]):
    """Gets a model's next message, and has it corrected if it does not match the request's `output`."""

    name = "chat"

    def __init__(self, request: Request, plan: Plan, context: CallContext) -> None:
        self.request = request
        self._plan = plan
        self._context = context
        self._window_manager = create_window_manager(plan.apply_defaults(request, plan.first), context)
        self._needs = RequestNeeds(request, plan, self._window_manager)
        self._views = ViewMaker(request, self._window_manager)
        self._stream = StreamOutput(context.sink, context.format_sink) if context.sink else None
        self._output = OutputChecker(request.options["output"], context.sink) if "output" in request.options else None
        self._cache = context.snapshot.response_cache if request.options.get("cache") is not False else None
        self._cache_key = ""
        self._correction: list[Message] = []
        """A wrong answer and the request to correct it, which follow the history in the next request."""

    async def prepare(self) -> None:
        if self._window_manager:
            await prepare_window(self._window_manager, self._plan.first, self._context)
        if len(self.request.messages) > MANY_ITEMS:
            has_budgets = bool(self._context.snapshot.config.budgets or self._context.payer.budgets)
            await self._needs.measure_in_thread(has_budgets)

    def lacks_capability(self, target: Target) -> bool:
        return self._needs.lacks_capability(target)

    def estimate_usage(self, target: Target) -> Usage:
        return self._needs.estimate_usage(target)

    def estimate_max_cost(self, target: Target) -> float | None:
        return self._needs.estimate_max_cost(target)

    def list_private_texts(self) -> Iterator[str]:
        yield self.request.options.get("system") or ""
        yield from map(render_for_quoting, reversed(self.request.messages))

    async def find_cached(self) -> Reply | None:
        if self._cache is None:
            return None
        request = replace(self.request, messages=[*self.request.messages, *self._correction])
        self._cache_key = await offload_if(len(request.messages) > MANY_ITEMS, compute_cache_key, request, self._plan)
        reply = await self._cache.get(self._cache_key)
        if reply and self._context.sink:
            await self._context.sink.send(replay_as_events(reply))
        return reply

    async def send(self, attempt: ActiveAttempt) -> Reply:
        target = attempt.target
        model = target.model
        continuation = self._stream.continuation if self._stream else None
        ending = [*self._correction, *continuation.list_messages()] if continuation else self._correction
        view, fitted = await self._views.make_view(attempt, ending)
        attempt.add_changes(view.changes)
        if continuation:
            attempt.add_changes([Change("continue", "carried on from where a broken stream stopped")])
        last_origin = find_last_origin(self.request.messages)
        if last_origin:
            attempt.record.handoff = (last_origin.provider, last_origin.model) != (model.provider, model.id)

        reply = await send_view(attempt, view, self._stream)

        if self._window_manager and fitted and not self._correction:
            self._window_manager.record_reply(model, fitted, reply)
        return reply

    async def recover(self, target: Target, error: ProviderError) -> bool:
        if self._stream:
            options = self._plan.apply_defaults(self.request, self._plan.first).options
            await self._stream.handle_break(error, options.get("on_break"))
        if isinstance(error, ContextOverflowError):
            return await self._views.shrink_after_overflow(target, error, self._needs.estimate_usage(target).input)
        if isinstance(error, BadRequestError) and blames_signature(error):
            return self._views.drop_signatures(target)
        return False

    async def accept(self, answer: Reply) -> None:
        if self._cache and not answer.cached:
            await self._cache.put(self._cache_key, answer)
        self._reply = answer
        self._correction = []
        if self._output and not answer.tool_calls:
            self._reply, self._correction = await self._output.check(answer)
        if self._stream:
            self._stream.forget_text()
        self.is_finished = not self._correction

    def give_up(self, error: Error) -> None:
        if self._stream:
            self._stream.raise_if_unfinished(error)
        raise error

    def build_result(self) -> Reply:
        return self._reply
