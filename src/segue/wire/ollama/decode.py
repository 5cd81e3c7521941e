"""Reads Ollama's responses: a reply from /api/chat, and a model's facts from /api/show.

A streamed reply has one JSON object on each line, and each has the same shape as a whole reply.
"""

import re
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.json import Json
from segue.core.records import Usage
from segue.core.replies import Stop
from segue.wire.reply_builder import ReplyBuilder
from segue.wire.sse import MAX_EVENT, MAX_EVENT_MB, ResponseTooLargeError

_STOPS: dict[str, Stop] = {"stop": "stop", "length": "length"}
"""Segue's word for each of Ollama's reasons to end a reply."""
_DEFAULT_WINDOW = 8192
"""The largest window, in tokens, that a model gets unless more is asked for.

Ollama allocates memory for the whole window. For Qwen3-4B, that is 1.2 GB at this size, and 19 GB at 128k tokens.
"""


class JsonLinesFramer:
    """The `Framer` for a stream that has one event on each line."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """Take the next bytes of the body, and return the lines that are now complete. Empty bytes end the body."""
        self._buffer += data
        if len(self._buffer) > MAX_EVENT:
            raise ResponseTooLargeError(f"A line of the stream is larger than {MAX_EVENT_MB} MB")
        if not data:
            self._buffer += b"\n"  # The last line may lack its end.
        elif b"\n" not in data:
            return []
        lines = self._buffer.split(b"\n")
        self._buffer = lines.pop()
        return [bytes(line) for line in lines if line.strip()]


class _Message(Struct, gc=False):
    content: str = ""
    thinking: str = ""
    tool_calls: list[Json] | None = None


class _Body(Struct, gc=False):
    """A whole reply, or one line of a stream."""

    message: _Message | None = None
    done: bool = False
    done_reason: str | None = None
    prompt_eval_count: int = 0
    eval_count: int = 0
    error: Any = None


_decode_body = msgspec.json.Decoder(_Body).decode


class OllamaDecoder:
    """The `Decoder` for /api/chat."""

    def __init__(self, builder: ReplyBuilder) -> None:
        self._builder = builder

    def event(self, data: bytes) -> None:
        """Read one line of a stream."""
        body = _decode_body(data)
        if body.error:
            raise self._builder.make_error(data)
        if body.message:
            self._read_message(body.message)
        if body.done:
            if body.prompt_eval_count or body.eval_count:
                self._builder.usage = Usage(input=body.prompt_eval_count, output=body.eval_count)
            self._builder.finish(body.done_reason, _STOPS)

    def whole(self, data: bytes) -> None:
        """Read a reply that was not streamed. It must say that it is done."""
        self.event(data)
        if self._builder.stop is not None:
            return
        if _decode_body(data).message:
            raise self._builder.make_error({"message": "The reply is unfinished"})
        raise self._builder.make_error(data)

    def _read_message(self, message: _Message) -> None:
        if message.thinking:
            self._builder.add_reasoning(message.thinking)
        if message.content:
            self._builder.add_text(message.content)
        if message.tool_calls:
            # Each call arrives whole. Its index is not used, because older servers give all calls the same one.
            for fields in message.tool_calls:
                function = fields["function"]
                call = self._builder.start_tool_call(fields.get("id"), function["name"])
                self._builder.add_arguments(call, function.get("arguments") or {})


class _ModelDescription(Struct):
    """The response of /api/show."""

    capabilities: list[str] | None = None
    parameters: str = ""
    """The parameters of the model's Modelfile, one on each line."""
    model_info: Json | None = None
    remote_host: str = ""
    """Where the model runs, if that is not on the Ollama server itself."""


def read_model_facts(data: bytes) -> Json:
    """Read a model's facts from the response of /api/show."""
    description = msgspec.json.decode(data, type=_ModelDescription)
    facts: Json = {"window": _choose_window(description)}
    capabilities = description.capabilities
    if capabilities is not None:
        facts["tools"] = "native" if "tools" in capabilities else "emulated"
        facts["vision"] = "vision" in capabilities
        facts["reasoning"] = "thinking" in capabilities
        facts["thinks"] = "thinking" in capabilities
        if "embedding" in capabilities and "completion" not in capabilities:
            facts["kind"] = "embed"
    return facts


def _choose_window(description: _ModelDescription) -> int:
    """Choose the size of window to ask for. It is never more than the model was trained for."""
    info = description.model_info or {}
    architecture = info.get("general.architecture")
    trained_window: int | None = info.get(f"{architecture}.context_length")
    modelfile_setting = re.search(r"^num_ctx\s+(?P<tokens>[1-9]\d*)", description.parameters, re.MULTILINE)
    if modelfile_setting:
        window = int(modelfile_setting["tokens"])
    elif description.remote_host and trained_window:
        window = trained_window  # A remote model takes no local memory.
    else:
        window = _DEFAULT_WINDOW
    return min(window, trained_window) if trained_window else window
