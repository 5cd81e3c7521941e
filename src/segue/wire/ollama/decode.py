"""Ollama's responses: a reply as a draft, and a model's description as facts."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.core.replies import Stop, Usage
from segue.wire.reply_builder import ReplyBuilder
from segue.wire.sse import MAX_EVENT, ResponseTooLargeError

STOPS: dict[str, Stop] = {"stop": "stop", "length": "length"}
WINDOW = 8192
"""The most that a model gets unless more is asked for. Ollama allocates it all: 1.2 GB for Qwen3-4B, 19 GB at 128k."""


class Lines:
    """Cuts a stream of JSON lines into events."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        self._held += data
        if len(self._held) > MAX_EVENT:
            raise ResponseTooLargeError(f"A line of the stream is larger than {MAX_EVENT >> 20} MB")
        if data and b"\n" not in data:
            return []
        *lines, self._held = (self._held if data else self._held + b"\n").split(b"\n")
        return [bytes(line) for line in lines if line.strip()]


class _Message(Struct, gc=False):
    content: str = ""
    thinking: str = ""
    tool_calls: list[Json] | None = None


class _Body(Struct, gc=False):
    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


_decode = msgspec.json.Decoder(_Body).decode


class OllamaDecoder:
    def __init__(self, draft: ReplyBuilder) -> None:
        self._draft = draft

    def event(self, data: bytes) -> None:
        body, draft = _decode(data), self._draft
        if body.error:
            raise draft.failure(data)
        if message := body.message:
            draft.reasoning(message.thinking)
            if message.content:
                draft.text(message.content)
            for call in message.tool_calls or ():  # Each comes whole, and older servers give all the same index.
                function = call["function"]
                draft.arguments(draft.call(call.get("id"), function["name"]), function.get("arguments") or {})
        if body.done:
            if body.prompt_eval_count or body.eval_count:
                draft.usage = Usage(body.prompt_eval_count, body.eval_count)
            draft.finish(body.done_reason, STOPS)

    def whole(self, data: bytes) -> None:
        self.event(data)
        if self._draft.stop is None:
            raise self._draft.failure({"message": "The reply is unfinished"} if _decode(data).message else data)


class _Shown(Struct):
    capabilities: list[str] | None = None
    parameters: str = ""
    model_info: Json | None = None
    remote_host: str = ""


def read_model(data: bytes) -> Json:
    """The facts in an answer of /api/show."""
    shown = msgspec.json.decode(data, type=_Shown)
    info = shown.model_info or {}
    trained = info.get(f"{info.get('general.architecture')}.context_length")
    chosen = re.search(r"^num_ctx\s+([1-9]\d*)", shown.parameters, re.M)  # By the Modelfile.
    wanted = int(chosen[1]) if chosen else trained if shown.remote_host and trained else WINDOW
    facts: Json = {"window": min(wanted, trained or wanted)}
    if (can := shown.capabilities) is not None:
        facts |= {"tools": "native" if "tools" in can else "emulated", "vision": "vision" in can}
        facts |= dict.fromkeys(("reasoning", "thinks"), "thinking" in can)
        if "embedding" in can and "completion" not in can:
            facts["kind"] = "embed"
    return facts
