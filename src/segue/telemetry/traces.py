"""OpenTelemetry spans, by the GenAI conventions. They cost nothing until the program imports OpenTelemetry.

The conventions are still changing, so every name is in this file.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlsplit

import msgspec

from segue.core.json import dumps
from segue.core.messages import Message, Reasoning, Text, ToolCall, ToolResult
from segue.core.records import Attempt
from segue.core.replies import CallResult, Reply
from segue.core.requests import BaseRequest, messages_of

_PROVIDER_NAMES = {
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "xai": "x_ai",
    "moonshot": "moonshot_ai",
}
_OPTION_ATTRIBUTES = {
    "max_tokens": "max_tokens",
    "temperature": "temperature",
    "top_p": "top_p",
    "reasoning": "reasoning.level",
}
_USAGE_ATTRIBUTES = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cache_read.input_tokens",
    "cache_write": "cache_write.input_tokens",
    "reasoning": "reasoning.output_tokens",
}
_NO_SPAN: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()


def _is_tracing() -> bool:
    return "opentelemetry.trace" in sys.modules


@contextlib.contextmanager
def _open_span(name: str, attributes: dict[str, Any], is_client: bool = False) -> Iterator[Any]:
    """Open a span for the block. It yields None if nothing records the span."""
    trace = sys.modules["opentelemetry.trace"]
    span = None
    with contextlib.suppress(Exception):  # A broken span processor must not fail the call.
        kind = trace.SpanKind.CLIENT if is_client else trace.SpanKind.INTERNAL
        span = trace.get_tracer("segue").start_span(name, kind=kind, attributes=_drop_none(attributes))
    if span is None or not span.is_recording():
        yield None
        return
    try:
        # An exception's text can quote the prompt, so only its type is kept.
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            yield span
    except Exception as problem:
        if hasattr(problem, "kind"):
            _mark_failed(span, problem.kind)
        raise
    finally:
        with contextlib.suppress(Exception):
            span.end()


def _drop_none(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _mark_failed(span: Any, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(sys.modules["opentelemetry.trace"].StatusCode.ERROR)


def _captures_content() -> bool:
    return os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower() in (
        "true",
        "span_only",
        "span_and_event",
    )


def agent_span(name: str | None, session: str) -> contextlib.AbstractContextManager[Any]:
    """Open the span of a session's or an agent's turn."""
    if not _is_tracing():
        return _NO_SPAN
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "gen_ai.conversation.id": session}
    return _open_span(f"invoke_agent {name or ''}".strip(), attributes)


def call_span(
    call_id: str, operation: str, request: BaseRequest[Any], route: str, provider: str, is_streamed: bool
) -> contextlib.AbstractContextManager[Any]:
    """Open the span of one call, over all of its attempts."""
    if not _is_tracing():
        return _NO_SPAN
    attributes = {
        f"gen_ai.request.{name}": request.options.get(option) for option, name in _OPTION_ATTRIBUTES.items()
    } | {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": route,
        "gen_ai.request.stream": is_streamed,
        "gen_ai.conversation.id": request.session,
        "segue.call_id": call_id,
        "segue.purpose": request.purpose,
    }
    if _captures_content():
        system = [{"type": "text", "content": request.options.get("system", "")}]
        attributes["gen_ai.system_instructions"] = dumps(system).decode()
        attributes["gen_ai.input.messages"] = _encode_messages(
            messages_of(request) or [Message.of("user", request.text)]
        )
    return _open_span(f"{operation} {route}", attributes, is_client=True)


def finish_call_span(span: Any, result: CallResult) -> None:
    """Put a call's result on its span. Usage stands here and not on its attempts, so that it is added up once."""
    records = result.attempts
    provider, _, model = result.model.partition("/")
    attributes: dict[str, Any] = {
        f"gen_ai.usage.{name}": sum(getattr(record.usage, field) for record in records)
        for field, name in _USAGE_ATTRIBUTES.items()
    }
    attributes["gen_ai.provider.name"] = _PROVIDER_NAMES.get(provider, provider)
    attributes["gen_ai.response.model"] = model
    if answered := next((record for record in records if record.outcome == "ok"), None):
        attributes["gen_ai.response.time_to_first_chunk"] = answered.first_output
        attributes["gen_ai.conversation.compacted"] = answered.compacted or None
    if isinstance(result, Reply):
        attributes["gen_ai.response.finish_reasons"] = [result.stop]
        attributes["gen_ai.output.messages"] = _encode_messages([result.message]) if _captures_content() else None
    span.set_attributes(_drop_none(attributes))


def attempt_span(model: str) -> contextlib.AbstractContextManager[Any]:
    """Open the span of one attempt."""
    return _open_span(f"attempt {model}", {}) if _is_tracing() else _NO_SPAN


def finish_attempt_span(span: Any, record: Attempt, base_url: str) -> None:
    """Put an attempt's record on its span."""
    url = urlsplit(base_url)
    default_port = 443 if url.scheme == "https" else 80
    attributes = {
        "segue.call_id": record.call_id,
        "segue.model": record.model,
        "segue.instance": record.instance,
        "segue.number": record.number,
        "segue.outcome": record.outcome,
        "segue.cost": record.cost,
        "segue.changes": [change.kind for change in record.changes],
        "server.address": url.hostname,
        "server.port": url.port or default_port,
        "http.response.status_code": record.status,
    }
    span.set_attributes(_drop_none(attributes))
    if record.failed:
        _mark_failed(span, record.outcome)


def tool_span(call: ToolCall) -> contextlib.AbstractContextManager[Any]:
    """Open the span of one tool's run."""
    if not _is_tracing():
        return _NO_SPAN
    attributes = {
        "operation.name": "execute_tool",
        "tool.name": call.name,
        "tool.call.id": call.id,
        "tool.type": "function",
    }
    if _captures_content():
        attributes["tool.call.arguments"] = dumps(call.arguments).decode()
    return _open_span(f"execute_tool {call.name}", {f"gen_ai.{name}": value for name, value in attributes.items()})


def finish_tool_span(span: Any, result: ToolResult) -> None:
    """Put a tool's result on its span."""
    if result.is_error:
        _mark_failed(span, "tool_error")
    if _captures_content():
        span.set_attribute("gen_ai.tool.call.result", result.text)


def _encode_messages(messages: Sequence[Message]) -> str:
    described = [{"role": message.role, "parts": list(map(_describe_part, message.parts))} for message in messages]
    return dumps(described).decode()


def _describe_part(part: msgspec.Struct) -> dict[str, Any]:
    if isinstance(part, Text | Reasoning):
        return {"type": "text" if isinstance(part, Text) else "reasoning", "content": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
    if isinstance(part, ToolResult):
        return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
    return {"type": type(part).__name__.lower()}
