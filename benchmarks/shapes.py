"""An upstream whose reply is ordered in the request, as in `<<call 500>>`: its kind, and how many chunks."""

import functools
import json
import re
from collections.abc import Sequence

from benchmarks.replies import FORMATS, Json, event
from benchmarks.upstream import Answer, Request, Step, streamed, whole

CHUNK = "twenty bytes of text"
_ORDER = re.compile(rb"<<(\w+) (\d+)>>")


def _calling(format: str, pieces: list[str], id: str) -> list[Json]:
    """The events of one call to `write`. Gemini sends its arguments whole."""
    pieces = ['{"text": "', *pieces, '"}']
    if format == "openai-chat":
        calls = [{"id": id, "function": {"name": "write"}}, *({"function": {"arguments": piece}} for piece in pieces)]
        return [{"choices": [{"index": 0, "delta": {"tool_calls": [call | {"index": 0}]}}]} for call in calls]
    if format == "openai-responses":
        item = {"type": "function_call", "call_id": id, "name": "write"}
        return [
            {"type": "response.output_item.added", "output_index": 1, "item": item},
            *({"type": "response.function_call_arguments.delta", "output_index": 1, "delta": p} for p in pieces),
            {"type": "response.output_item.done", "output_index": 1, "item": item | {"arguments": "".join(pieces)}},
        ]
    if format == "anthropic-messages":
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        return _block({"type": "tool_use", "id": id, "name": "write"}, deltas)
    return [_candidate({"functionCall": {"name": "write", "args": json.loads("".join(pieces))}})]


def _thinking(format: str, pieces: list[str]) -> list[Json]:
    if format == "openai-chat":
        return [{"choices": [{"index": 0, "delta": {"reasoning_content": piece}}]} for piece in pieces]
    if format == "openai-responses":
        return [{"type": "response.reasoning_summary_text.delta", "output_index": 1, "delta": p} for p in pieces]
    if format == "anthropic-messages":
        return _block({"type": "thinking"}, [{"type": "thinking_delta", "thinking": piece} for piece in pieces])
    return [_candidate({"text": piece, "thought": True}) for piece in pieces]


def _block(start: Json, deltas: list[Json]) -> list[Json]:
    return [
        {"type": "content_block_start", "index": 1, "content_block": start},
        *({"type": "content_block_delta", "index": 1, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 1},
    ]


def _candidate(part: Json) -> Json:
    return {"candidates": [{"content": {"role": "model", "parts": [part]}}]}


@functools.lru_cache(maxsize=8)
def _steps(format: str, kind: str, count: int, stream: bool, id: str = "call00000") -> Sequence[Step]:
    pieces = [CHUNK] * count
    written = [
        "<tool_call>\n<function=write>\n<parameter=text>\n",
        *pieces,
        "\n</parameter>\n</function>\n</tool_call>",
    ]
    reply = FORMATS[format]({"text": pieces, "emulated": written}.get(kind, ["Done."]))
    if kind in ("call", "reasoning"):
        more = _calling(format, pieces, id) if kind == "call" else _thinking(format, pieces)
        reply = reply._replace(chunks=[*map(event, more), *reply.chunks])
    return streamed(reply, 0) if stream else [whole(reply.whole)]


def ordered() -> Answer:
    """The kinds are `text`, `reasoning`, `call`, `emulated`, and `loop`, which makes so many calls one by one."""

    def answer(request: Request) -> Sequence[Step]:
        found = _ORDER.search(request.body)
        kind, count = (found[1].decode(), int(found[2])) if found else ("text", 1)
        if kind != "loop":
            return _steps(request.format, kind, count, request.streamed)
        done = request.body.count(b"Written.")
        return _steps(request.format, "call" if done < count else "text", 1, request.streamed, f"call{done:05}")

    return answer
