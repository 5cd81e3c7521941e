"""A script for the upstream in which the prompt says what kind of reply it wants, and how long."""

import functools
import json
import re
from collections.abc import Sequence
from typing import Literal

from benchmarks.upstream.http import Handler, Request, Step, build_steps
from benchmarks.upstream.replies import REPLY_BUILDERS, encode_event
from benchmarks.workloads import Json

Kind = Literal["text", "reasoning", "call", "emulated", "loop"]
"""`call` is a call to the tool `write`, and `emulated` is that call written as text. A `loop` makes many such calls."""

CHUNK = "twenty bytes of text"
TOOL_RESULT = "Written."
"""What the tool `write` must return. The script counts it in a request to tell how far a loop has come."""

_INSTRUCTION = re.compile(rb"<<(\w+) (\d+)>>")
_EMULATED_CALL_START = "<tool_call>\n<function=write>\n<parameter=text>\n"
_EMULATED_CALL_END = "\n</parameter>\n</function>\n</tool_call>"


def write_prompt(kind: Kind, count: int) -> str:
    """Write the prompt that asks for a reply of `count` chunks, or for a loop of `count` calls."""
    return f"<<{kind} {count}>>"


def answer_as_requested() -> Handler:
    """Answer a prompt from `write_prompt` as it asks, and any other prompt with one chunk of text."""

    def handle(request: Request) -> Sequence[Step]:
        instruction = _INSTRUCTION.search(request.body)
        if instruction is None:
            return _build_response(request.api, request.is_streamed, "text", 1)
        kind = instruction[1].decode()
        count = int(instruction[2])
        if kind != "loop":
            return _build_response(request.api, request.is_streamed, kind, count)
        calls_made = request.body.count(TOOL_RESULT.encode())
        next_kind = "call" if calls_made < count else "text"
        return _build_response(request.api, request.is_streamed, next_kind, 1, call_number=calls_made)

    return handle


@functools.lru_cache(maxsize=8)  # A case asks for two sizes in four formats.
def _build_response(api: str, is_streamed: bool, kind: str, count: int, call_number: int = 0) -> Sequence[Step]:
    chunks = [CHUNK] * count
    build_reply = REPLY_BUILDERS[api]
    if kind == "text":
        return build_steps(build_reply(chunks), is_streamed)
    if kind == "emulated":
        return build_steps(build_reply([_EMULATED_CALL_START, *chunks, _EMULATED_CALL_END]), is_streamed)

    if kind == "call":
        events = _build_call_events(api, chunks, f"call{call_number:05}")
    else:
        events = _build_reasoning_events(api, chunks)
    reply = build_reply(["Done."])
    reply = reply._replace(chunks=[*map(encode_event, events), *reply.chunks])
    return build_steps(reply, is_streamed)


def _build_call_events(api: str, text_chunks: list[str], call_id: str) -> list[Json]:
    """Build the events of one call to `write`."""
    chunks = ['{"text": "', *text_chunks, '"}']
    arguments = "".join(chunks)
    if api == "openai-chat":
        deltas: list[Json] = [{"id": call_id, "function": {"name": "write"}}]
        deltas += [{"function": {"arguments": chunk}} for chunk in chunks]
        return [_build_chat_event({"tool_calls": [delta | {"index": 0}]}) for delta in deltas]
    if api == "openai-responses":
        item = {"type": "function_call", "call_id": call_id, "name": "write"}
        return [
            {"type": "response.output_item.added", "output_index": 1, "item": item},
            *_build_responses_events("response.function_call_arguments.delta", chunks),
            {"type": "response.output_item.done", "output_index": 1, "item": item | {"arguments": arguments}},
        ]
    if api == "anthropic-messages":
        deltas = [{"type": "input_json_delta", "partial_json": chunk} for chunk in chunks]
        return _build_anthropic_events({"type": "tool_use", "id": call_id, "name": "write"}, deltas)
    # Gemini sends a call's arguments whole.
    return [_build_gemini_event({"functionCall": {"name": "write", "args": json.loads(arguments)}})]


def _build_reasoning_events(api: str, chunks: list[str]) -> list[Json]:
    if api == "openai-chat":
        return [_build_chat_event({"reasoning_content": chunk}) for chunk in chunks]
    if api == "openai-responses":
        return _build_responses_events("response.reasoning_summary_text.delta", chunks)
    if api == "anthropic-messages":
        deltas = [{"type": "thinking_delta", "thinking": chunk} for chunk in chunks]
        return _build_anthropic_events({"type": "thinking"}, deltas)
    return [_build_gemini_event({"text": chunk, "thought": True}) for chunk in chunks]


def _build_chat_event(delta: Json) -> Json:
    return {"choices": [{"index": 0, "delta": delta}]}


def _build_responses_events(event_type: str, chunks: list[str]) -> list[Json]:
    return [{"type": event_type, "output_index": 1, "delta": chunk} for chunk in chunks]


def _build_anthropic_events(block: Json, deltas: list[Json]) -> list[Json]:
    return [
        {"type": "content_block_start", "index": 1, "content_block": block},
        *({"type": "content_block_delta", "index": 1, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 1},
    ]


def _build_gemini_event(part: Json) -> Json:
    return {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
