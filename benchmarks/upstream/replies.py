"""Builds the reply that carries a text in each wire format, with the fields that the providers really send."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from benchmarks.workloads import Json

_INPUT_TOKENS = 12
_CREATED_AT = 1767225600


class Reply(NamedTuple):
    """One reply in one format, both whole and as the events of a stream."""

    body: bytes
    """The whole reply."""
    opening: bytes
    """The events before the text."""
    chunks: list[bytes]
    """One event for each chunk of the text."""
    closing: bytes
    """The events after the text."""
    error: Json
    """What the provider sends in its place when it is overloaded, as a body or as an event."""


def encode_event(data: Json) -> bytes:
    """Encode a server-sent event. Formats whose events have a `type` also use it as the event's name."""
    name_line = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name_line}data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def add_claude_thinking(reply: Reply) -> Reply:
    """Put signed thinking before the text of a whole reply in Anthropic's format."""
    body = json.loads(reply.body)
    body["content"].insert(0, {"type": "thinking", "thinking": "Check the depot.", "signature": "c2ln" * 80})
    return reply._replace(body=json.dumps(body).encode())


def _encode_events(events: Iterable[Json]) -> bytes:
    return b"".join(map(encode_event, events))


def _build_chat_reply(chunks: Sequence[str]) -> Reply:
    common = {"id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG", "created": _CREATED_AT, "model": "gpt-4.1"}
    usage = {
        "prompt_tokens": _INPUT_TOKENS,
        "completion_tokens": len(chunks),
        "total_tokens": _INPUT_TOKENS + len(chunks),
    }

    def build_event(delta: Json, finish_reason: str | None = None) -> Json:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
        return common | {"object": "chat.completion.chunk", "choices": [choice]}

    choice = {"index": 0, "message": {"role": "assistant", "content": "".join(chunks)}, "finish_reason": "stop"}
    usage_event = build_event({}) | {"choices": [], "usage": usage}
    return Reply(
        body=json.dumps(common | {"object": "chat.completion", "choices": [choice], "usage": usage}).encode(),
        opening=encode_event(build_event({"role": "assistant", "content": ""})),
        chunks=[encode_event(build_event({"content": chunk})) for chunk in chunks],
        closing=_encode_events([build_event({}, "stop"), usage_event]) + b"data: [DONE]\n\n",
        error={"error": {"message": "The server is overloaded.", "type": "server_error", "param": None, "code": None}},
    )


def _build_responses_reply(chunks: Sequence[str]) -> Reply:
    part = {"type": "output_text", "text": "".join(chunks), "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
    usage = {"input_tokens": _INPUT_TOKENS, "output_tokens": len(chunks), "total_tokens": _INPUT_TOKENS + len(chunks)}
    common = {"id": "resp_1", "object": "response", "created_at": _CREATED_AT, "model": "gpt-6.2-sol"}
    response = common | {"status": "completed", "output": [item], "usage": usage}
    position = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    opening: list[Json] = [
        {"type": "response.created", "response": common | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
        {"type": "response.content_part.added", **position, "part": part | {"text": ""}},
    ]
    closing: list[Json] = [
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response},
    ]
    return Reply(
        body=json.dumps(response).encode(),
        opening=_encode_events(opening),
        chunks=[encode_event({"type": "response.output_text.delta", **position, "delta": chunk}) for chunk in chunks],
        closing=_encode_events(closing),
        error={"type": "error", "error": {"type": "server_error", "code": "server_error", "message": "Overloaded."}},
    )


def _build_anthropic_reply(chunks: Sequence[str]) -> Reply:
    common: Json = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-5-6"}
    usage = {"input_tokens": _INPUT_TOKENS, "output_tokens": len(chunks)}
    stop = {"stop_reason": "end_turn", "stop_sequence": None}
    message = common | stop | {"content": [{"type": "text", "text": "".join(chunks)}], "usage": usage}
    opening: list[Json] = [
        {"type": "message_start", "message": common | {"content": [], "usage": usage | {"output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    ]
    deltas = [{"type": "text_delta", "text": chunk} for chunk in chunks]
    closing: list[Json] = [
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]
    return Reply(
        body=json.dumps(message).encode(),
        opening=_encode_events(opening),
        chunks=[encode_event({"type": "content_block_delta", "index": 0, "delta": delta}) for delta in deltas],
        closing=_encode_events(closing),
        error={"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    )


def _build_gemini_reply(chunks: Sequence[str]) -> Reply:
    usage = {
        "promptTokenCount": _INPUT_TOKENS,
        "candidatesTokenCount": len(chunks),
        "totalTokenCount": _INPUT_TOKENS + len(chunks),
    }

    def build_event(text: str, **fields: str) -> Json:
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "index": 0, **fields}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3.8-flash"}

    return Reply(
        body=json.dumps(build_event("".join(chunks), finishReason="STOP")).encode(),
        opening=b"",
        chunks=[encode_event(build_event(chunk)) for chunk in chunks],
        closing=encode_event(build_event("", finishReason="STOP")),
        error={"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}},
    )


REPLY_BUILDERS: dict[str, Callable[[Sequence[str]], Reply]] = {
    "openai-chat": _build_chat_reply,
    "openai-responses": _build_responses_reply,
    "anthropic-messages": _build_anthropic_reply,
    "gemini": _build_gemini_reply,
}
"""For each format, the function that builds a reply from the chunks of its text."""
