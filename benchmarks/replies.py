"""A text as each wire format carries it, with the fields that the providers really send."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Json = dict[str, Any]


class Reply(NamedTuple):
    whole: bytes
    opening: bytes
    chunks: list[bytes]
    """One event for each piece of the text."""
    closing: bytes
    error: Json
    """An overload, as a body or as an event."""


def event(data: Json) -> bytes:
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data, separators=(',', ':'))}\n\n".encode()


def _reply(whole: Json, opening: list[Json], chunks: list[Json], closing: list[Json], error: Json) -> Reply:
    first, last = (b"".join(map(event, events)) for events in (opening, closing))
    return Reply(json.dumps(whole).encode(), first, list(map(event, chunks)), last, error)


def _chat(pieces: Sequence[str]) -> Reply:
    head = {"id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG", "created": 1767225600, "model": "gpt-4.1"}
    usage = {"usage": {"prompt_tokens": 12, "completion_tokens": len(pieces), "total_tokens": 12 + len(pieces)}}

    def chunk(finish: str | None = None, **delta: str) -> Json:
        choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
        return head | {"object": "chat.completion.chunk", "choices": [choice]}

    choice = {"index": 0, "message": {"role": "assistant", "content": "".join(pieces)}, "finish_reason": "stop"}
    reply = _reply(
        head | {"object": "chat.completion", "choices": [choice]} | usage,
        [chunk(role="assistant", content="")],
        [chunk(content=piece) for piece in pieces],
        [chunk("stop"), chunk() | {"choices": []} | usage],
        {"error": {"message": "The server is overloaded.", "type": "server_error", "param": None, "code": None}},
    )
    return reply._replace(closing=reply.closing + b"data: [DONE]\n\n")


def _responses(pieces: Sequence[str]) -> Reply:
    part = {"type": "output_text", "text": "".join(pieces), "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
    usage = {"input_tokens": 12, "output_tokens": len(pieces), "total_tokens": 12 + len(pieces)}
    head = {"id": "resp_1", "object": "response", "created_at": 1767225600, "model": "gpt-6.2-sol"}
    whole = head | {"status": "completed", "output": [item], "usage": usage}
    at = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    return _reply(
        whole,
        [
            {"type": "response.created", "response": head | {"status": "in_progress", "output": []}},
            {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}},
            {"type": "response.content_part.added", **at, "part": part | {"text": ""}},
        ],
        [{"type": "response.output_text.delta", **at, "delta": piece} for piece in pieces],
        [
            {"type": "response.output_item.done", "output_index": 0, "item": item},
            {"type": "response.completed", "response": whole},
        ],
        {"type": "error", "error": {"type": "server_error", "code": "server_error", "message": "Overloaded."}},
    )


def _messages(pieces: Sequence[str]) -> Reply:
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-5-6"}
    usage, stop = {"input_tokens": 12, "output_tokens": len(pieces)}, {"stop_reason": "end_turn", "stop_sequence": None}
    return _reply(
        head | stop | {"content": [{"type": "text", "text": "".join(pieces)}], "usage": usage},
        [
            {"type": "message_start", "message": head | {"content": [], "usage": usage | {"output_tokens": 1}}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        ],
        [{"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": p}} for p in pieces],
        [
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": stop, "usage": usage},
            {"type": "message_stop"},
        ],
        {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}},
    )


def _gemini(pieces: Sequence[str]) -> Reply:
    usage = {"promptTokenCount": 12, "candidatesTokenCount": len(pieces), "totalTokenCount": 12 + len(pieces)}

    def says(text: str, **more: str) -> Json:
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, "index": 0, **more}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-3.8-flash"}

    return _reply(
        says("".join(pieces), finishReason="STOP"),
        [],
        list(map(says, pieces)),
        [says("", finishReason="STOP")],
        {"error": {"code": 503, "message": "The model is overloaded.", "status": "UNAVAILABLE"}},
    )


FORMATS: dict[str, Callable[[Sequence[str]], Reply]] = {
    "openai-chat": _chat,
    "openai-responses": _responses,
    "anthropic-messages": _messages,
    "gemini": _gemini,
}


def format_of(path: str) -> str:
    """The format that a request's path belongs to."""
    ends = {"completions": "openai-chat", "responses": "openai-responses", "messages": "anthropic-messages"}
    return ends.get(path.partition("?")[0].rpartition("/")[2], "gemini")
