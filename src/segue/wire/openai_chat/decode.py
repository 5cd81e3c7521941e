"""A Chat Completions response as a draft."""

import base64
from typing import Any

import msgspec
from msgspec import Struct

from segue.core.errors import ServerError
from segue.core.inputs import media_from_url
from segue.core.json import Json
from segue.core.messages import Audio, Image
from segue.core.replies import Stop, Usage
from segue.wire.reply_builder import PartBuilder, ReplyBuilder

STOPS: dict[str, Stop] = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "normal": "stop",
    "tool_calls": "tool_calls",
    "function_call": "tool_calls",
    "length": "length",
    "model_length": "length",
    "content_filter": "content_filter",
    "sensitive": "content_filter",
}
_FAILURES = ("error", "network_error", "insufficient_system_resource", "model_context_window_exceeded")


class _Delta(Struct, gc=False):
    content: str | list[Any] | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    tool_calls: Any = None
    function_call: Json | None = None
    refusal: str | None = None
    images: list[Json] | None = None
    audio: Json | None = None
    extra_content: Json | None = None


class _Choice(Struct, gc=False):
    index: int | None = 0
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None
    usage: Json | None = None
    error: Any = None


class _Body(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: Json | None = None
    x_groq: Json | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Body).decode


class ChatDecoder:
    def __init__(self, draft: ReplyBuilder) -> None:
        self._draft = draft
        self._by_index: dict[int | None, PartBuilder] = {}
        self._native: Json = {}
        self._refused = False
        self._answered = False

    def event(self, data: bytes) -> None:
        if data != b"[DONE]":
            self._read(data, whole=False)
        elif self._draft.stop is None and self._answered:
            self._finish(None)  # Snowflake gives no finish reason.

    def whole(self, data: bytes) -> None:
        self._draft.final_payload = data
        self._read(data, whole=True)
        if not self._answered:
            raise self._draft.failure(data)
        if self._draft.stop is None:
            self._finish(None)

    def _read(self, data: bytes, whole: bool) -> None:
        body = _decode(data)
        if usage := body.usage or (body.x_groq and body.x_groq.get("usage")):
            self._usage(usage)
        if body.error:
            raise self._draft.failure(data)
        if not body.choices:
            # Mistral, vLLM and MiniMax put an error's fields at the top, or under `base_resp`.
            loose = msgspec.json.decode(data)
            if isinstance(loose.get("message"), str) or (loose.get("base_resp") or {}).get("status_code"):
                raise self._draft.failure(loose)
            return
        for choice in body.choices:
            if choice.index:
                continue
            self._answered = True
            if choice.error:
                raise self._draft.failure(choice.error)
            # Perplexity's chunks carry the message so far beside the delta.
            if delta := (choice.message or choice.delta) if whole else (choice.delta or choice.message):
                self._delta(delta, whole)
            if choice.usage:
                self._usage(choice.usage)
            if choice.finish_reason:
                self._draft.final_payload = data
                self._finish(choice.finish_reason)

    def _delta(self, delta: _Delta, whole: bool) -> None:
        draft = self._draft
        if thought := delta.reasoning_content or delta.reasoning:
            draft.reasoning(thought)
        if delta.reasoning_details:
            self._details(delta.reasoning_details, shown=bool(thought))
        if content := delta.content:
            if type(content) is str:
                draft.text(content)
            else:
                self._chunks(content)
        if delta.tool_calls:
            for call in _calls_in(delta.tool_calls):
                self._call(call, whole)
        elif delta.function_call and any(delta.function_call.values()):
            self._call({"function": delta.function_call}, whole)
        if delta.refusal or delta.images or delta.audio or delta.extra_content:
            self._rare(delta)

    def _chunks(self, content: Any) -> None:
        for chunk in content:
            if isinstance(chunk, str) or chunk.get("type") == "text":
                self._draft.text(chunk if isinstance(chunk, str) else chunk.get("text") or "")
            elif chunk.get("type") == "thinking":
                inner = chunk.get("thinking") or ""
                self._draft.reasoning(inner if isinstance(inner, str) else "".join(c.get("text", "") for c in inner))

    def _rare(self, delta: _Delta) -> None:
        if delta.refusal:
            self._refused = True
            self._draft.text(delta.refusal)
        for image in delta.images or ():
            self._draft.add(media_from_url(image["image_url"]["url"], Image))
        if delta.audio and delta.audio.get("data"):
            self._draft.add(Audio(base64.b64decode(delta.audio["data"]), "audio/wav"))
        if delta.extra_content:
            self._native["extra_content"] = delta.extra_content
            self._draft.sign_reasoning(self._native)

    def _details(self, details: list[Json], shown: bool) -> None:
        """OpenRouter's structured reasoning, which must go back whole. A stream sends each entry in fragments."""
        kept = self._native.setdefault("reasoning_details", [])
        for detail in details:
            key = "summary" if "summary" in detail else "text"
            if not shown:
                self._draft.reasoning(detail.get(key) or "")
            last = kept[-1] if kept else {}
            same = all(last.get(name) == detail.get(name) for name in ("type", "index"))
            if last and same and "data" not in detail and not last.get("signature"):
                text = (last.pop(key, None) or "") + (detail.get(key) or "")
                last |= {name: value for name, value in detail.items() if value} | {key: text}
            else:
                kept.append(detail)
        self._draft.sign_reasoning(self._native)

    def _call(self, call: Json, whole: bool) -> None:
        draft, index, id = self._draft, call.get("index"), call.get("id")
        function = _decoded(call.get("function") or call)
        function = _decoded(function.get("function") or function)
        if call.get("type") == "custom":
            return
        name, piece = function.get("name"), self._by_index.get(index)
        if piece and name and not piece.name:
            piece.name = name
        # Parallel calls may share an index, or have none: a new id opens a call, and so does a name without ids.
        elif (
            whole
            or (id and not (piece and piece.id == id))
            or (name and (piece is None or _starts_anew(piece, function)))
        ):
            known = None if whole or name else next((c for c in draft.calls if c.id == id), None)
            piece = self._by_index[index] = known or draft.call(id, name or "")
        elif piece is None:
            if len(draft.calls) != 1:
                raise ServerError("A fragment of a tool call matches none of the calls that are open")
            piece = draft.calls[0]
        if "extra_content" in call:
            piece.native = {"extra_content": call["extra_content"]}
        if arguments := function.get("arguments"):
            draft.arguments(piece, arguments)

    def _finish(self, reason: str | None) -> None:
        if reason in _FAILURES:
            raise self._draft.failure({"message": f"The generation ended with {reason}"})
        self._draft.finish(reason, STOPS)
        if self._refused:
            self._draft.stop = "content_filter"

    def _usage(self, usage: Json) -> None:
        prompt, completion = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
        input, output = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
        # Some providers count audio or reasoning in the total only.
        if (apart := (usage.get("total_tokens") or 0) - input - output) > 0:
            audio = min(prompt.get("audio_tokens") or 0, apart)
            input, output = input + audio, output + apart - audio
        cached = usage.get("prompt_cache_hit_tokens") or usage.get("num_cached_tokens") or usage.get("cached_tokens")
        self._draft.usage = Usage(
            input,
            output,
            prompt.get("cached_tokens") or cached or 0,
            prompt.get("cache_write_tokens") or prompt.get("cache_creation_input_tokens") or 0,
            completion.get("reasoning_tokens") or usage.get("reasoning_tokens") or 0,
        )
        self._draft.cost = stated_cost(usage)


def stated_cost(usage: Json) -> float | None:
    """The provider's own figure in US dollars: xAI's, Perplexity's or OpenRouter's."""
    if usage.get("cost_in_usd_ticks"):
        return float(usage["cost_in_usd_ticks"] / 1e10)
    cost = usage.get("cost")
    cost = cost.get("total_cost") if isinstance(cost, dict) else cost
    if not isinstance(cost, (int, float)):
        return None
    # With the user's own provider key, OpenRouter's figure is only its fee.
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return float(cost + (upstream or 0))


def _decoded(value: Any) -> Any:
    return msgspec.json.decode(value) if isinstance(value, str) else value


def _calls_in(value: Any) -> list[Json]:
    """The calls in a `tool_calls` field, which Moonshot sometimes wraps or encodes once more."""
    value = _decoded(value)
    if isinstance(value, list):
        return [call for item in value for call in _calls_in(item)]
    return _calls_in(value["tool_calls"]) if "tool_calls" in value else [value]


def _starts_anew(piece: PartBuilder, function: Json) -> bool:
    """Whether a named fragment begins another call. Some servers repeat the name on every fragment of one call."""
    if function["name"] != piece.name:
        return True
    arguments = function.get("arguments")
    opens = isinstance(arguments, dict) or (isinstance(arguments, str) and arguments.startswith("{"))
    if not (opens and piece.chunks[-1].rstrip().endswith("}")):
        return False
    try:
        msgspec.json.decode("".join(piece.chunks))
    except msgspec.DecodeError:
        return False
    return True
