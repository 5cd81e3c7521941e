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
from segue.core.replies import Attempt, CallResult, Reply
from segue.core.requests import BaseRequest, messages_of

_PROVIDERS = {
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "azure": "azure.ai.openai",
    "xai": "x_ai",
    "moonshot": "moonshot_ai",
}
_REQUEST = {"max_tokens": "max_tokens", "temperature": "temperature", "top_p": "top_p", "reasoning": "reasoning.level"}
_USAGE = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cache_read": "cache_read.input_tokens",
    "cache_write": "cache_write.input_tokens",
    "reasoning": "reasoning.output_tokens",
}
_OFF: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()


def _on() -> bool:
    return "opentelemetry.trace" in sys.modules


@contextlib.contextmanager
def _span(name: str, attributes: dict[str, Any], client: bool = False) -> Iterator[Any]:
    trace, span = sys.modules["opentelemetry.trace"], None
    with contextlib.suppress(Exception):  # A broken span processor must not fail the call.
        kind = trace.SpanKind.CLIENT if client else trace.SpanKind.INTERNAL
        span = trace.get_tracer("segue").start_span(name, kind=kind, attributes=_present(attributes))
    if span is None or not span.is_recording():
        yield None
        return
    try:
        # An exception's text can quote the prompt, so only its type is kept.
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            yield span
    except Exception as problem:
        if hasattr(problem, "kind"):
            _failed(span, problem.kind)
        raise
    finally:
        with contextlib.suppress(Exception):
            span.end()


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _failed(span: Any, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(sys.modules["opentelemetry.trace"].StatusCode.ERROR)


def _with_content() -> bool:
    return os.environ.get("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "").lower() in (
        "true",
        "span_only",
        "span_and_event",
    )


def agent_span(name: str | None, session: str) -> contextlib.AbstractContextManager[Any]:
    """The span of a session's or an agent's turn."""
    if not _on():
        return _OFF
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "gen_ai.conversation.id": session}
    return _span(f"invoke_agent {name or ''}".strip(), attributes)


def call_span(
    call_id: str, operation: str, request: BaseRequest[Any], route: str, provider: str, is_streamed: bool
) -> contextlib.AbstractContextManager[Any]:
    """Open the span of one call, over all of its attempts."""
    if not _on():
        return _OFF
    attributes = {f"gen_ai.request.{name}": request.options.get(option) for option, name in _REQUEST.items()} | {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": route,
        "gen_ai.request.stream": is_streamed,
        "gen_ai.conversation.id": request.session,
        "segue.call_id": call_id,
        "segue.purpose": request.purpose,
    }
    if _with_content():
        system = [{"type": "text", "content": request.options.get("system", "")}]
        attributes["gen_ai.system_instructions"] = dumps(system).decode()
        attributes["gen_ai.input.messages"] = _messages(messages_of(request) or [Message.of("user", request.text)])
    return _span(f"{operation} {route}", attributes, client=True)


def finish_call_span(span: Any, result: CallResult) -> None:
    """Put a call's result on its span. Usage stands here and not on its attempts, so that it is added up once."""
    records = result.attempts
    provider, _, model = result.model.partition("/")
    attributes: dict[str, Any] = {
        f"gen_ai.usage.{name}": sum(getattr(record.usage, field) for record in records)
        for field, name in _USAGE.items()
    }
    attributes["gen_ai.provider.name"] = _PROVIDERS.get(provider, provider)
    attributes["gen_ai.response.model"] = model
    if answered := next((record for record in records if record.outcome == "ok"), None):
        attributes["gen_ai.response.time_to_first_chunk"] = answered.first_output
        attributes["gen_ai.conversation.compacted"] = answered.compacted or None
    if isinstance(result, Reply):
        attributes["gen_ai.response.finish_reasons"] = [result.stop]
        attributes["gen_ai.output.messages"] = _messages([result.message]) if _with_content() else None
    span.set_attributes(_present(attributes))


def attempt_span(model: str) -> contextlib.AbstractContextManager[Any]:
    """The span of one attempt."""
    return _span(f"attempt {model}", {}) if _on() else _OFF


def finish_attempt_span(span: Any, record: Attempt, base_url: str) -> None:
    url = urlsplit(base_url)
    host, port = url.hostname, url.port or (443 if url.scheme == "https" else 80)
    fields = {f"segue.{name}": getattr(record, name) for name in ("model", "instance", "number", "outcome", "cost")}
    address = {"server.address": host, "server.port": port, "http.response.status_code": record.status}
    span.set_attributes(_present(fields | address | {"segue.changes": [change.kind for change in record.changes]}))
    if record.failed:
        _failed(span, record.outcome)


def tool_span(call: ToolCall) -> contextlib.AbstractContextManager[Any]:
    """The span of one tool's run."""
    if not _on():
        return _OFF
    attributes = {
        "operation.name": "execute_tool",
        "tool.name": call.name,
        "tool.call.id": call.id,
        "tool.type": "function",
    }
    if _with_content():
        attributes["tool.call.arguments"] = dumps(call.arguments).decode()
    return _span(f"execute_tool {call.name}", {f"gen_ai.{name}": value for name, value in attributes.items()})


def finish_tool_span(span: Any, result: ToolResult) -> None:
    if result.is_error:
        _failed(span, "tool_error")
    if _with_content():
        span.set_attribute("gen_ai.tool.call.result", result.text)


def _messages(messages: Sequence[Message]) -> str:
    return dumps(
        [{"role": message.role, "parts": [_part(part) for part in message.parts]} for message in messages]
    ).decode()


def _part(part: msgspec.Struct) -> dict[str, Any]:
    if isinstance(part, Text | Reasoning):
        return {"type": "text" if isinstance(part, Text) else "reasoning", "content": part.text}
    if isinstance(part, ToolCall):
        return {"type": "tool_call", "id": part.id, "name": part.name, "arguments": part.arguments}
    if isinstance(part, ToolResult):
        return {"type": "tool_call_response", "id": part.call_id, "response": part.text}
    return {"type": type(part).__name__.lower()}
