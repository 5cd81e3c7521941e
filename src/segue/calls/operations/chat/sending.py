"""Sending one view to its target: encode it, read the response, record its usage, and build the reply."""

from typing import NoReturn

from msgspec.structs import replace

from segue.calls.attempt import ActiveAttempt
from segue.calls.exchange import MALFORMED_DATA_ERRORS, exchange
from segue.calls.operations.chat.reading import ReplyReader
from segue.calls.operations.chat.stream_output import StreamOutput
from segue.core import tokens
from segue.core.errors import Error, InputError, ProviderError, StreamError
from segue.core.json import Json, dumps, dumps_in_steps
from segue.core.messages import Message, Origin, Reasoning, Text, ToolCall
from segue.core.offload import MANY_BYTES, MANY_ITEMS, offload_if
from segue.core.passthrough import ReplyPassthrough
from segue.core.records import Change, Usage
from segue.core.replies import Reply
from segue.core.views import View
from segue.handoff import hash_view
from segue.routing.targets import Target
from segue.wire import ReplyBuilder

_MANY_TOKENS = MANY_BYTES // 4
_MAX_RESUMES = 20
_MIN_TOKENS_TO_JUDGE = 500
_TRUNCATION_FACTOR = 3
"""A server that counts less than a third of a long prompt's text has most likely cut it."""


async def send_view(attempt: ActiveAttempt, view: View, stream: StreamOutput | None) -> Reply:
    """Send a view and return the reply. With `stream`, its events are passed on as they come."""
    target = attempt.target
    model = target.model
    is_streamed = stream is not None or model.facts.stream_only
    is_large = view.tokens > _MANY_TOKENS or view.media_bytes > MANY_BYTES or len(view.messages) > MANY_ITEMS
    body, data = await offload_if(is_large, _encode, view, target, is_streamed, is_large)
    parses_tool_calls_in_text = view.emulated or target.format.tool_calls_may_be_text
    builder = ReplyBuilder(model.facts, view.offered, target.provider.errors, parses_tool_calls_in_text)
    origin = _make_origin(attempt)
    if stream and stream.wants_parts:
        origin = await _add_view_hash(origin, view, target, is_large)
        builder.emits_parts = True

    url = target.format.url(target.endpoint.base_url, model.id, is_streamed)
    reader = ReplyReader(attempt, builder, origin, is_streamed, stream)
    earlier_usage = None
    is_billed = True
    try:
        # This is no retry, and nearly always runs once. Gemini pauses a long generation, which then has to be resumed
        # by another request. Each of those is billed.
        for _ in range(_MAX_RESUMES):
            try:
                await exchange(attempt, url, data, reader.read, headers=view.headers)
            except StreamError:
                if builder.stop is None:  # Otherwise the reply is whole, and only the end of the connection is missing.
                    raise
            if not builder.resume:
                break
            body |= builder.resume
            data = dumps(body)
            earlier_usage = (earlier_usage or Usage()) + (builder.usage or Usage())
            builder.resume = builder.stop = builder.usage = None
        parts = builder.build()
    except ProviderError:
        is_billed = attempt.record.first_output is not None or builder.usage is not None
        raise
    finally:
        if is_billed:
            _record_usage(attempt, view, builder, earlier_usage)

    if stream:
        parts = await stream.finish(builder.events, parts)
    if not origin.prefix and Reasoning in map(type, parts):
        origin = await _add_view_hash(origin, view, target, is_large)
    is_callers_format = view.passthrough is not None and view.passthrough.api == model.api
    return Reply(
        message=Message("assistant", parts, origin),
        model=target.name,
        stop=builder.stop or "other",
        raw_stop=builder.raw_stop,
        usage=attempt.record.usage,
        changes=_detect_truncation(view, attempt.record.usage),
        passthrough=ReplyPassthrough(builder.final_payload) if is_callers_format and builder.final_payload else None,
    )


def raise_as_input_error(problem: Exception, target: Target) -> NoReturn:
    """Blame the request for a failure to repair or encode it: a tool's schema and raw fields can be any JSON."""
    if isinstance(problem, Error):
        raise problem
    text = f"The request cannot be put as {target.format.name}: {type(problem).__name__}: {problem}"
    raise InputError(text) from problem


def _encode(view: View, target: Target, is_streamed: bool, is_large: bool) -> tuple[Json, bytes]:
    try:
        body = target.format.body(view, target.model, is_streamed)
        return body, dumps_in_steps(body) if is_large else dumps(body)
    except MALFORMED_DATA_ERRORS as problem:
        raise_as_input_error(problem, target)


def _make_origin(attempt: ActiveAttempt) -> Origin:
    model = attempt.target.model
    return Origin(
        model.provider,
        model.id,
        model.account,
        model.api,
        route=attempt.record.route,
        instance=attempt.target.instance_name,
        time=attempt.record.time,
    )


async def _add_view_hash(origin: Origin, view: View, target: Target, is_large: bool) -> Origin:
    """Store a hash of the view in an origin.

    Some models take their signed reasoning back only if all that came before it is unchanged, and the hash shows that
    later. Hashing reads the whole view, so it is left out for a reply that is known to have no reasoning.
    """
    return replace(origin, prefix=await offload_if(is_large, hash_view, view, target.model))


def _record_usage(attempt: ActiveAttempt, view: View, builder: ReplyBuilder, earlier_usage: Usage | None) -> None:
    """Record the usage that the provider has reported. What it has not counted, as in a cut stream, is estimated."""
    usage = builder.usage
    if usage is None or builder.stop is None:
        reported = usage or Usage()
        output = max(reported.output, tokens.estimate_text(builder.text_so_far(Text, Reasoning, ToolCall)))
        usage = replace(reported, input=reported.input or view.tokens, output=output, estimated=True)
    if earlier_usage:
        usage += earlier_usage
    attempt.record_usage(usage, builder.cost, unreported=builder.uncounted, hour_writes=builder.hour_writes)


def _detect_truncation(view: View, usage: Usage) -> tuple[Change, ...]:
    """Warn where a server seems to have cut a long prompt, which some do without a word."""
    if usage.estimated or not _MIN_TOKENS_TO_JUDGE < usage.input < view.tokens / _TRUNCATION_FACTOR:
        return ()
    # Only text is sure to be counted: pictures and reasoning may rightly cost far less than their estimate.
    text_tokens = sum([tokens.estimate_text(message.text) for message in view.messages])
    if usage.input * _TRUNCATION_FACTOR >= text_tokens:
        return ()
    detail = f"the server counted {usage.input} of about {text_tokens} input tokens, and may have cut the prompt"
    return (Change("truncated", detail),)
